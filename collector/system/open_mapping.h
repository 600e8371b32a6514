// Opens the files behind a live process's mappings. The process chooses their names and contents,
// and we may be root: names resolve inside its own root, and only regular files are ever opened.
#pragma once

#include "collector/events.h"

// A descriptor for reading that `accepts` the file, or -1. Tries each way to reach it in turn.
typedef bool mapping_check(int fd, const struct mapping_event *mapping);
int open_mapping(uint32_t pid, const struct mapping_event *mapping, mapping_check *accepts);
