#include "collector/lookahead/hold.h"

#include "collector/system/kernel.h"
#include "collector/system/procfs.h"
#include "core/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

// The kernel's own result for "restart, unless a signal handler runs first".
#define ERESTARTNOHAND 514

bool hold_attach(struct hold *hold, pid_t tid) {
    *hold = (struct hold){.tid = tid};
    return ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXIT) == 0;
}

enum hold_stop hold_stop(struct hold *hold) {
    if (ptrace(PTRACE_INTERRUPT, hold->tid, 0, 0) < 0)
        return HOLD_GONE;

    // WNOWAIT leaves an exit status to the real parent, which may be us, and leaves a signal in
    // place for the thread to take if we die. __WNOTHREAD hides children that we do not trace.
    siginfo_t info;
    int result, cancel_state;
    pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, &cancel_state);
    do
        result = waitid(P_PID, (id_t)hold->tid, &info,
                        WSTOPPED | WEXITED | WNOWAIT | __WALL | __WNOTHREAD);
    while (result < 0 && errno == EINTR);
    pthread_setcancelstate(cancel_state, NULL);
    if (result < 0 || info.si_code != CLD_TRAPPED)
        return HOLD_GONE;

    if (info.si_status == (PTRACE_EVENT_STOP << 8 | SIGTRAP))
        return HOLD_STOPPED;
    if (info.si_status >> 8 == 0)
        hold->signal = info.si_status;
    return HOLD_DIVERTED;
}

bool hold_restart_system_call(const struct hold *hold) {
#ifdef __x86_64__
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, hold->tid, 0, &registers) < 0)
        return false;
    // An interrupted close has closed the descriptor all the same.
    if ((long)registers.orig_rax < 0 || registers.orig_rax == SYS_close ||
        (long)registers.rax != -EINTR)
        return false;
    return ptrace(PTRACE_POKEUSER, hold->tid, offsetof(struct user, regs.rax),
                  (long)-ERESTARTNOHAND) == 0;
#else
    return false;
#endif
}

bool hold_release(const struct hold *hold) {
    return ptrace(PTRACE_DETACH, hold->tid, 0, (long)hold->signal) == 0;
}

pid_t hold_tracer_of(pid_t tid) {
    g_autofree char *state = procfs_status(tid, "State");
    g_autofree char *tracer = procfs_status(tid, "TracerPid");
    if (!state || !tracer || *state == 'Z' || *state == 'X')
        return -1;
    return (pid_t)g_ascii_strtoll(tracer, NULL, 10);
}

static fdotap_error *refusal_to_attach(pid_t pid) {
    int64_t scope = kernel_number(0, "/proc/sys/kernel/yama/ptrace_scope");
    if (scope > 0)
        return error_with_hint(
            error_new(FDOTAP_ERR_PERMISSION,
                      "cannot hold process %d: kernel.yama.ptrace_scope is %" G_GINT64_FORMAT, pid,
                      scope),
            "run with CAP_SYS_PTRACE (scopes 1 and 2), have fdotap start the program (scope 1), "
            "or use --mode timer");
    return error_with_hint(
        error_new(FDOTAP_ERR_PERMISSION, "cannot hold process %d: ptrace access is denied", pid),
        "run as the process's user or with CAP_SYS_PTRACE, or use --mode timer");
}

static fdotap_error *probe_thread(pid_t pid, pid_t tid) {
    pid_t tracer = hold_tracer_of(tid);
    if (tracer < 0)
        return error_new(FDOTAP_ERR_NOT_FOUND, "process %d has exited", pid);
    if (tracer > 0)
        return error_with_hint(error_new(FDOTAP_ERR_PERMISSION,
                                         "cannot hold process %d: a debugger (%d) traces it", pid,
                                         tracer),
                               "detach the debugger, or use --mode timer");

    // Opening this file passes the same checks as attaching. A program with file capabilities is
    // not dumpable, and neither is its child before the exec, so there it would prove nothing.
    g_autofree char *path = g_strdup_printf("/proc/%d/task/%d/mem", pid, tid);
    auto_fd int memory = open(path, O_RDONLY | O_CLOEXEC);
    if (memory < 0 && (errno == EACCES || errno == EPERM) && prctl(PR_GET_DUMPABLE) == 1)
        return refusal_to_attach(pid);
    return NULL;
}

fdotap_error *hold_probe(const GArray *pids) {
    // There is no thread 0, so only a filter in front of the call can give another answer.
    if (ptrace(PTRACE_SEIZE, 0, 0, 0) < 0 && errno != ESRCH)
        return error_with_hint(
            error_new(FDOTAP_ERR_PERMISSION, "ptrace is denied by a seccomp filter (%s)",
                      g_strerror(errno)),
            "allow ptrace and process_vm_readv (in a container: --cap-add SYS_PTRACE), or use "
            "--mode timer");

    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    if (!self || g_ascii_strtoll(self, NULL, 10) != getpid())
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "/proc does not show this PID namespace"),
            "mount a /proc of its own, as unshare --mount-proc does");

    g_autoptr(fdotap_error) first = NULL;
    for (unsigned i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        g_autoptr(GArray) tids = g_array_new(FALSE, FALSE, sizeof(pid_t));
        procfs_add_threads(pid, tids);
        for (unsigned j = 0; j < tids->len; j++) {
            g_autoptr(fdotap_error) err = probe_thread(pid, g_array_index(tids, pid_t, j));
            if (!err)
                return NULL;
            if (!first && err->code != FDOTAP_ERR_NOT_FOUND)
                first = g_steal_pointer(&err);
        }
    }
    return g_steal_pointer(&first);
}
