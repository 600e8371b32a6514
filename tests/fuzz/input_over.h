// The fuzzer's bytes, for the readers that take a stream.
#pragma once

#include "core/fd.h"
#include "core/input.h"

#include <sys/mman.h>

static inline fdotap_error *input_over(const uint8_t *data, size_t size, input **ret) {
    auto_fd int fd = memfd_create("input", MFD_CLOEXEC);
    g_assert(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    return input_open(path, ret);
}
