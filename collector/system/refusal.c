#include "collector/system/refusal.h"

#include "collector/system/pmu.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

int refusal_paranoid_level(void) {
    return (int)kernel_number(2, "/proc/sys/kernel/perf_event_paranoid");
}

// The levels above 2 are a patch of Debian's and Ubuntu's, which does not know CAP_PERFMON.
const char *refusal_capability(void) {
    return refusal_paranoid_level() > 2 ? "SYS_ADMIN" : "PERFMON";
}

static fdotap_error *too_paranoid(const char *what, int needed) {
    return error_with_hint(
        error_new(FDOTAP_ERR_PERMISSION, "%s is not permitted: kernel.perf_event_paranoid is %d",
                  what, refusal_paranoid_level()),
        "'sudo sysctl kernel.perf_event_paranoid=%d', or run with CAP_%s (root has it)", needed,
        refusal_capability());
}

fdotap_error *refusal_of_everything(void) {
    struct perf_event_attr attr = kernel_idle_event();
    attr.config = PERF_COUNT_SW_CPU_CLOCK;
    int errnum = kernel_try_event(&attr, 0, -1);
    if (!errnum)
        return NULL;
    if (errnum == EMFILE || errnum == ENFILE || errnum == ENOMEM)
        return NULL; // A shortage, not a denial.
    if (errnum == EACCES && refusal_paranoid_level() > 2)
        return too_paranoid("perf_event_open", 2);
    g_autofree char *status = kernel_text("/proc/self/status");
    if (status && strstr(status, "\nSeccomp:\t2"))
        return error_with_hint(
            error_new(FDOTAP_ERR_PERMISSION,
                      "perf_event_open is denied by a seccomp filter, as in a default container"),
            "allow the call ('docker run --cap-add %s'; in systemd, "
            "SystemCallFilter=perf_event_open)",
            refusal_capability());
    if (errnum == EACCES || errnum == EPERM)
        return error_with_hint(
            error_new(FDOTAP_ERR_PERMISSION, "perf_event_open is denied by a security module"),
            "allow perf events in the SELinux or AppArmor policy");
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED, "this kernel has no perf events (%s)",
                  g_strerror(errnum)),
        "use a kernel with CONFIG_PERF_EVENTS, outside sandboxes such as gVisor");
}

static fdotap_error *not_permitted(const char *name, const struct perf_event_attr *attr,
                                   pid_t pid) {
    if (pid == -1 && refusal_paranoid_level() > 0)
        return too_paranoid("recording a whole machine or cgroup", 0);
    bool sees_kernel =
        !attr->exclude_kernel || attr->branch_sample_type & PERF_SAMPLE_BRANCH_KERNEL;
    if (sees_kernel && refusal_paranoid_level() > 1) {
        g_autofree char *what = g_strdup_printf("sampling the kernel, as %s does,", name);
        return too_paranoid(what, 1);
    }
    if (pid > 0)
        return error_with_hint(
            error_new(FDOTAP_ERR_PERMISSION,
                      "process %d may not be recorded: it is another user's, or not dumpable", pid),
            "run as its user, or with CAP_%s and CAP_SYS_PTRACE (root has them)",
            refusal_capability());
    return error_with_hint(error_new(FDOTAP_ERR_PERMISSION, "sampling %s is not permitted", name),
                           "run with CAP_PERFMON (root has it)");
}

static fdotap_error *not_supported(int errnum, const char *name,
                                   const struct perf_event_attr *attr) {
    bool wants_branches = attr->sample_type & PERF_SAMPLE_BRANCH_STACK;
    bool is_software = attr->type == PERF_TYPE_SOFTWARE;
    g_autoptr(GPtrArray) cores = pmu_cores();
    if (!is_software && !cores->len)
        return pmu_missing();
    if (wants_branches && is_software)
        return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                         "%s is a software event, without branch stacks", name),
                               "choose a hardware event, or leave out -e");
    if (wants_branches && errnum == EOPNOTSUPP)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "this %s records no branch stacks",
                      kernel_cpu_identity().is_virtual ? "virtual machine" : "CPU or kernel"),
            "--mode lookahead needs no branch hardware");
    return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED, "this CPU cannot sample %s%s (%s)",
                                     name, wants_branches ? " with branch stacks" : "",
                                     g_strerror(errnum)),
                           "check -e, -j, -c and -F, or leave them out");
}

fdotap_error *refusal_of_open(int errnum, const char *name, const struct perf_event_attr *attr,
                              pid_t pid) {
    TRY(refusal_of_everything());
    bool is_always_there = attr->type == PERF_TYPE_SOFTWARE && pid == -1;
    if (errnum == EBADF || (errnum == ENOENT && is_always_there))
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "the cgroup has no perf_event controller"),
            "name a cgroup of version 2, or one under /sys/fs/cgroup/perf_event");
    switch (errnum) {
    case EACCES:
    case EPERM:
        return not_permitted(name, attr, pid);
    case ENOENT:
    case EOPNOTSUPP:
    case EINVAL:
    case ENODATA:
        return not_supported(errnum, name, attr);
    case EBUSY:
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "another profiler has the hardware for %s", name),
            "stop that profiler, or use --mode lookahead");
    case EMFILE:
        return error_with_hint(error_from_errno(errnum, "cannot open %s on every thread", name),
                               "each thread takes two descriptors for each CPU: raise "
                               "'ulimit -Hn', or record its cgroup with --cgroup");
    default:
        return error_from_errno(errnum, "cannot open the event %s", name);
    }
}

fdotap_error *refusal_of_ring(int errnum) {
    if (errnum != EPERM)
        return error_from_errno(errnum, "cannot map a buffer for samples");
    struct rlimit limit = {0};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    return error_with_hint(
        error_new(FDOTAP_ERR_PERMISSION,
                  "no locked memory is left for sample buffers: kernel.perf_event_mlock_kb is "
                  "%" PRId64 " and 'ulimit -l' is %" PRIu64,
                  kernel_number(0, "/proc/sys/kernel/perf_event_mlock_kb"),
                  (uint64_t)limit.rlim_cur / 1024),
        "raise either, end this user's other profilers, or run with CAP_IPC_LOCK");
}
