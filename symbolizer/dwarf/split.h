// Finding the units that -gsplit-dwarf keeps out of the binary: in a .dwp package, in a .dwo file,
// or in an object file. A unit counts only if it has the id that its skeleton states.
//
// Files are opened on first use and stay open. Any thread may ask.
#pragma once

#include "symbolizer/dwarf/reader.h"

typedef struct split_files split_files;

// Both lists are NULL-ended, and are copied. `packages` are paths that need not exist. A .dwo file
// is sought where it was built, and then in `directories`, of which the first is the binary's.
split_files *split_files_new(char **packages, char **directories);
void split_files_free(split_files *files);

// Gives the first entry of the skeleton's split unit.
fdotap_error *split_files_open(split_files *files, dwarf_reader *reader,
                               const struct entry *skeleton, struct entry *ret);
