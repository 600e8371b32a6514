// The one parser of /proc/PID/maps.
#pragma once

#include "collector/events.h"

struct maps_line {
    struct mapping_event mapping;
    bool is_readable, is_writable, is_shared;
};

// `line` has no newline. It is changed, and the path points into it. False if it is no mapping.
bool maps_parse_line(char *line, struct maps_line *ret);
