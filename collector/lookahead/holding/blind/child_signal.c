#include "collector/lookahead/holding/blind/child_signal.h"

#include "collector/system/procfs.h"
#include "core/fd.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// Looking at more would use up the pause, so one of them is then assumed to be at risk.
#define MOST_SIBLINGS 64

static bool has_siblings(pid_t pid) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    struct stat status;
    return stat(path, &status) == 0 && status.st_nlink > 3; // One for each thread, and two more.
}

// The number with which a file of the thread begins, or -1.
static long first_number(pid_t pid, pid_t tid, const char *name) {
    char path[64], text[16] = "";
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", pid, tid, name);
    auto_fd int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && read(fd, text, sizeof text - 1) > 0;
    return is_read && g_ascii_isdigit(*text) ? strtol(text, NULL, 10) : -1;
}

static bool has_child_signal_in(pid_t tid, const char *mask_name) {
    g_autofree char *mask = procfs_status(tid, mask_name);
    return mask && g_ascii_strtoull(mask, NULL, 16) >> (SIGCHLD - 1) & 1;
}

// As listed in signal(7), and the writes, which return what they have written so far.
static bool is_fragile_call(long number) {
    static const long calls[] = {
#ifdef SYS_epoll_wait
        SYS_epoll_wait,
#endif
        SYS_epoll_pwait,  SYS_epoll_pwait2,   SYS_rt_sigtimedwait, SYS_semop,    SYS_semtimedop,
        SYS_io_getevents, SYS_io_uring_enter, SYS_accept,          SYS_accept4,  SYS_connect,
        SYS_recvfrom,     SYS_recvmsg,        SYS_recvmmsg,        SYS_sendto,   SYS_sendmsg,
        SYS_sendmmsg,     SYS_write,          SYS_writev,          SYS_sendfile, SYS_splice,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(calls); i++)
        if (calls[i] == number)
            return true;
    return false;
}

bool child_signal_could_interrupt(pid_t pid, pid_t tid) {
    if (!has_siblings(pid) || first_number(pid, tid, "children") < 0)
        return false;
    // Caught or blocked, it is queued anyway. Set to SIG_IGN, it is never sent.
    if (has_child_signal_in(tid, "SigCgt") || has_child_signal_in(tid, "SigBlk") ||
        has_child_signal_in(tid, "SigIgn"))
        return false;

    g_autoptr(GArray) tids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    procfs_add_threads(pid, tids);
    if (tids->len > MOST_SIBLINGS + 1)
        return true;
    for (unsigned i = 0; i < tids->len; i++) {
        pid_t sibling = g_array_index(tids, pid_t, i);
        if (sibling != tid && is_fragile_call(first_number(pid, sibling, "syscall")) &&
            !has_child_signal_in(sibling, "SigBlk"))
            return true;
    }
    return false;
}
