// Finding the files that go with a binary. A candidate counts only if it is proved to belong: by
// its build id, by the checksum in .gnu_debuglink, or by having the same code.
#pragma once

#include "symbolizer/dwarf/split.h"

#define SYSTEM_DEBUG_DIRECTORY "/usr/lib/debug"

// Opens the debug file that the user named.
fdotap_error *debug_file_open(const elf_file *binary, const char *path, elf_file **ret);

// Searches the NULL-ended `directories`, the binary's surroundings and debuginfod. If no file has
// DWARF, the error says what was missing or stale, and `*ret` may still be one that has symbols.
fdotap_error *debug_file_find(const elf_file *binary, char *const *directories, elf_file **ret);

// The file that dwz moved shared entries to. `*ret` stays NULL if `file` needs none.
fdotap_error *debug_file_find_supplement(const elf_file *file, char *const *directories,
                                         elf_file **ret);

// Where to seek the split units whose skeletons are in `file`. `package` may be NULL.
split_files *debug_files_for_split(const elf_file *binary, const elf_file *file,
                                   const char *package, char *const *directories);

// The symbols-only file packed into .gnu_debugdata, or NULL.
elf_file *debug_file_unpack_mini(const elf_file *binary);

bool elf_has_symbol_table(const elf_file *file);
