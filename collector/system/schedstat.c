#include "collector/system/schedstat.h"

#include "core/fd.h"
#include "core/scan.h"

#include <fcntl.h>
#include <stdio.h>

int schedstat_open(pid_t pid, pid_t tid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/schedstat", pid, tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool take_field(const char **text, uint64_t *ret) {
    *text += **text == ' ';
    return scan_digits(text, NULL, 10, ret);
}

bool schedstat_read(int fd, struct schedstat *ret) {
    char text[80] = "";
    if (fd < 0 || pread(fd, text, sizeof text - 1, 0) <= 0)
        return false;
    const char *next = text;
    return take_field(&next, &ret->cpu_time) && take_field(&next, &ret->waited) &&
           take_field(&next, &ret->turns);
}

bool schedstat_of(pid_t pid, pid_t tid, struct schedstat *ret) {
    auto_fd int fd = schedstat_open(pid, tid);
    return schedstat_read(fd, ret);
}
