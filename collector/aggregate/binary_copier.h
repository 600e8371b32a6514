// Copies binaries to the cache on a thread of its own. Copying a large one takes seconds, in which
// the kernel's rings would overflow.
#pragma once

#include "core/elf_file.h"

typedef struct binary_copier binary_copier;

// `directory` must outlive the copier. No thread starts before the first copy.
binary_copier *binary_copier_new(const char *directory, uint64_t limit);

// Waits for the copies that are under way. Accepts NULL.
void binary_copier_free(binary_copier *self);

// Copies the file, unless `path` holds the same binary. A failure is logged. `fd` is borrowed.
void binary_copier_add(binary_copier *self, int fd, const struct binary_id *id, const char *path);
