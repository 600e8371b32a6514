#include "tests/fuzz/target.h"

#include "collector/perf_data/reader.h"
#include "core/fd.h"

#include <sys/mman.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    auto_fd int fd = memfd_create("perf.data", MFD_CLOEXEC);
    g_assert(fd >= 0 && write(fd, data, size) == (ssize_t)size);
    g_autofree char *path = g_strdup_printf("/proc/self/fd/%d", fd);
    g_autoptr(input) in = NULL;
    g_autoptr(fdotap_recording) recording = NULL;
    fdotap_error_free(input_open(path, &in) ?: perf_data_load(in, NULL, &recording));
    return 0;
}
