// Opens the files behind a live process's mappings. The process chooses their names and contents,
// and we may be root: names resolve inside its own root, and only regular files are ever opened.
#pragma once

#include "collector/events.h"

// A descriptor for reading the very file that is mapped, or -1. Tries each way to reach it in turn.
int open_mapping(uint32_t pid, const struct mapping_event *mapping);

// The build id of that file. Its size is 0 if there is none, or the file is out of reach.
struct binary_id mapping_build_id(uint32_t pid, const struct mapping_event *mapping);
