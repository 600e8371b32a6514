#include "collector/lookahead/probe.h"

#include "collector/lookahead/holding/priority.h"
#include "collector/lookahead/holding/tap.h"
#include "collector/system/procfs.h"
#include "collector/system/schedstat.h"
#include "core/fd.h"
#include "core/thread.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>

fdotap_error *lookahead_probe(void) {
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    g_autofree char *own_id = g_strdup_printf("%d", getpid());
    if (g_strcmp0(self, own_id) != 0)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "/proc does not show this PID namespace"),
            "mount a /proc of its own, as unshare --mount-proc does");
    struct schedstat own;
    if (!schedstat_of(getpid(), gettid(), &own) || !own.turns)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "this kernel keeps no /proc/PID/schedstat"),
            "use a kernel built with CONFIG_SCHED_INFO, or --mode timer");
    return NULL;
}

static fdotap_error *refusal_of_memory(pid_t pid) {
    int64_t scope = kernel_number(0, "/proc/sys/kernel/yama/ptrace_scope");
    if (scope > 0)
        return error_with_hint(
            error_new(FDOTAP_ERR_PERMISSION,
                      "cannot read the memory of process %d: kernel.yama.ptrace_scope is %d", pid,
                      (int)scope),
            "run with CAP_SYS_PTRACE (scopes 1 and 2), have fdotap start the program (scope 1), "
            "or use --mode timer");
    return error_with_hint(error_new(FDOTAP_ERR_PERMISSION,
                                     "cannot read the memory of process %d: access is denied", pid),
                           "run as the process's user or with CAP_SYS_PTRACE, or use --mode timer");
}

fdotap_error *lookahead_probe_access(const GArray *pids) {
    // A program with file capabilities is not dumpable, and neither is its child before the exec,
    // so there a refusal would prove nothing.
    if (prctl(PR_GET_DUMPABLE) != 1)
        return NULL;
    pid_t denied = 0;
    for (size_t i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        g_autofree char *path = g_strdup_printf("/proc/%d/mem", pid);
        auto_fd int memory = open(path, O_RDONLY | O_CLOEXEC);
        if (memory >= 0)
            return NULL;
        struct procfs_stat state; // The files of a process that has exited are root's.
        if ((errno == EACCES || errno == EPERM) && procfs_read_stat(pid, pid, &state) &&
            state.memory_size)
            denied = denied ?: pid;
    }
    return denied ? refusal_of_memory(denied) : NULL;
}

static void never_called(void) {
}

bool lookahead_has_breakpoints(void) {
    struct tap tap;
    if (tap_open(&tap, gettid(), UINT32_MAX))
        return false;
    int errnum = tap_set_breakpoint(&tap, (struct meeting){.address = (uintptr_t)never_called});
    tap_close(&tap);
    return !errnum;
}

static void *try_real_time(void *unused) {
    return GINT_TO_POINTER(priority_raise());
}

bool lookahead_has_real_time(void) {
    GThread *thread;
    fdotap_error_free(thread_start("fdotap-probe", try_real_time, NULL, &thread));
    return thread && g_thread_join(thread);
}
