// Finds a binary by its id alone, long after the file that ran has gone.
#pragma once

#include "core/elf_file.h"

// Searches the colon-separated `directories`, which may be NULL, and prefers a file with debug
// information. `name` is the binary's base name. The error says why a file that was there cannot
// serve; without any, both the error and `*ret` are NULL.
fdotap_error *binary_store_find(const struct binary_id *id, const char *name,
                                const char *directories, elf_file **ret);

// The same, from the servers in DEBUGINFOD_URLS.
fdotap_error *binary_store_download(const struct binary_id *id, const char *name, elf_file **ret);

// Whether a file's id is the recorded one, which perf.data may have cut short.
bool ids_match(const struct binary_id *recorded, const struct binary_id *file);
