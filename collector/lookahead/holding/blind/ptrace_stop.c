#include "collector/lookahead/holding/blind/ptrace_stop.h"

#include "collector/system/procfs.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

// The kernel's own result for "restart, unless a signal handler runs first".
#define ERESTARTNOHAND 514

bool ptrace_stop_attach(struct ptrace_stop *stop, pid_t tid) {
    *stop = (struct ptrace_stop){.tid = tid};
    return ptrace(PTRACE_SEIZE, tid, 0, PTRACE_O_TRACEEXIT) == 0;
}

// WNOWAIT leaves an exit status to the real parent, which may be us, and leaves a signal in place
// for the thread to take if we die. __WNOTHREAD hides children that we do not trace.
static bool await_report(pid_t tid, const _Atomic bool *gives_up, siginfo_t *ret) {
    enum { SHORTEST_SLEEP_US = 10, LONGEST_SLEEP_US = 20000 };
    const int flags = WSTOPPED | WEXITED | WNOWAIT | WNOHANG | __WALL | __WNOTHREAD;
    for (gulong sleep = SHORTEST_SLEEP_US; !*gives_up;
         sleep = MIN(sleep + sleep / 4, LONGEST_SLEEP_US)) {
        g_usleep(sleep);
        ret->si_pid = 0;
        if (waitid(P_PID, (id_t)tid, ret, flags) < 0)
            return false;
        if (ret->si_pid)
            return true;
    }
    return false;
}

enum ptrace_stop_result ptrace_stop_wait(struct ptrace_stop *stop, const _Atomic bool *gives_up) {
    siginfo_t info;
    if (ptrace(PTRACE_INTERRUPT, stop->tid, 0, 0) < 0 ||
        !await_report(stop->tid, gives_up, &info) || info.si_code != CLD_TRAPPED)
        return PTRACE_STOP_GONE;

    if (info.si_status == (PTRACE_EVENT_STOP << 8 | SIGTRAP))
        return PTRACE_STOP_HELD;
    if (info.si_status >> 8 == 0)
        stop->signal = info.si_status;
    return PTRACE_STOP_DIVERTED;
}

bool ptrace_stop_restart_system_call(const struct ptrace_stop *stop) {
#ifdef __x86_64__
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, stop->tid, 0, &registers) < 0)
        return false;
    // An interrupted close has closed the descriptor all the same.
    if ((long)registers.orig_rax < 0 || registers.orig_rax == SYS_close ||
        (long)registers.rax != -EINTR)
        return false;
    return ptrace(PTRACE_POKEUSER, stop->tid, offsetof(struct user, regs.rax),
                  (long)-ERESTARTNOHAND) == 0;
#else
    return false;
#endif
}

bool ptrace_stop_release(const struct ptrace_stop *stop) {
    return ptrace(PTRACE_DETACH, stop->tid, 0, (long)stop->signal) == 0;
}

pid_t ptrace_stop_tracer_of(pid_t tid) {
    g_autofree char *state = procfs_status(tid, "State");
    g_autofree char *tracer = procfs_status(tid, "TracerPid");
    if (!state || !tracer || *state == 'Z' || *state == 'X')
        return -1;
    return (pid_t)g_ascii_strtoll(tracer, NULL, 10);
}

fdotap_error *ptrace_stop_probe(void) {
    // There is no thread 0, so only a filter in front of the call can give another answer.
    if (ptrace(PTRACE_SEIZE, 0, 0, 0) == 0 || errno == ESRCH)
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_PERMISSION,
                                     "ptrace is denied by a seccomp filter (%s)",
                                     g_strerror(errno)),
                           "allow ptrace and process_vm_readv (in a container: --cap-add "
                           "SYS_PTRACE), or allow perf_event_open and leave out --blind-stop");
}
