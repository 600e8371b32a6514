// A private view of the file system for one process and its children, in which some files lie over
// others, read-only. An ordinary user gets it through a user namespace that keeps their own ids.
#pragma once

#include "core/array.h"

#include <stdbool.h>

struct file_mount {
    const char *source, *target;
    unsigned long flags;
};
DEFINE_ARRAY(mount_array, struct file_mount);

// Borrows the paths.
struct file_mount file_mount_of(const char *source, const char *target);

// For a child between fork and exec. False, with errno, if it fails.
bool mounts_enter(const mount_array *mounts);

// Tries that in a child, and returns 0 or the errno.
int mounts_try(const mount_array *mounts);
