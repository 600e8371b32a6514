// A scope guard for file descriptors, which GLib 2.74 lacks: `auto_fd int fd = open(...)`.
// Hand the descriptor on with g_steal_fd.
#pragma once

#include <unistd.h>

static inline void fd_clear(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

#define auto_fd __attribute__((cleanup(fd_clear)))
