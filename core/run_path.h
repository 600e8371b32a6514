// The libraries that a binary finds relative to itself, and that therefore have to move with it.
#pragma once

#include "core/elf_file.h"

// The paths (strings) of the needed libraries that an entry of the run path with $ORIGIN leads to.
// `origin` is the folder that the file is really in.
GPtrArray *libraries_beside(const elf_file *file, const char *origin);
