// Copies of binaries that ran but cannot be found again by path, named by their id. The directory
// is its owner's alone, since the copies may come from other users' processes.
#pragma once

#include "core/elf_file.h"

// FDOTAP_CACHE_DIR, or else fdotap/binaries in the user's cache directory.
char *binary_cache_directory(void);

// Where the copy is, if there is one.
char *binary_cache_path(const char *directory, const struct binary_id *id);

// Copies the file, unless the cache has it. Refuses a directory that another user controls. The
// copies that were stored or offered longest ago are removed first, so that all fit in `limit`
// bytes.
fdotap_error *binary_cache_store(const char *directory, uint64_t limit, const struct binary_id *id,
                                 int fd);
