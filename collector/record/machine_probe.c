#include "collector/record/machine_probe.h"

#include "collector/lookahead/probe.h"
#include "collector/system/kernel_version.h"
#include "collector/system/procfs.h"
#include "collector/system/refusal.h"
#include "collector/system/target.h"
#include "core/clock.h"
#include "core/scan.h"

#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

enum { SUBJECT_CPU_NS = 60000000, SUBJECT_WORDS = 1 << 18, TRIAL_OVERHEAD = 30 };

// Branches, and loads that miss the first cache, since hardware samples only the slower loads.
void machine_probe_compute(void) {
    static volatile uint32_t words[SUBJECT_WORDS];
    uint64_t end = thread_cpu_ns() + SUBJECT_CPU_NS;
    for (uint32_t state = 1; thread_cpu_ns() < end;) {
        for (int i = 0; i < 100000; i++) {
            state = state * 1664525 + 1013904223 + words[state % SUBJECT_WORDS];
            if (state >> 31)
                words[(state >> 8) % SUBJECT_WORDS]++;
        }
    }
}

// Records the subject, and expects the counter `evidence` to be above zero.
static fdotap_error *try_recording(const char *const *subject, enum fdotap_mode mode,
                                   uint32_t flags, const char *evidence) {
    struct fdotap_record_options options = {
        .size = sizeof options,
        .mode = mode,
        .flags = flags,
        .command = subject,
        .overhead = TRIAL_OVERHEAD,
    };
    g_autoptr(fdotap_recording) recording = NULL;
    TRY(fdotap_record(&options, NULL, &recording));
    if (recording_counter(recording, evidence))
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED, "it starts, but a trial run gave no %s", evidence),
        "choose another --mode, or use a machine that passes more of its CPU through");
}

static void probe_modes(const char *const *subject, machine_probe *probe) {
    probe->hardware = try_recording(subject, FDOTAP_MODE_HARDWARE, 0, COUNTER_BRANCH_ENTRIES);
    probe->lookahead = try_recording(subject, FDOTAP_MODE_LOOKAHEAD, 0, COUNTER_BRANCH_ENTRIES);
    probe->timer = try_recording(subject, FDOTAP_MODE_TIMER, 0, COUNTER_SAMPLES);
    probe->loads =
        try_recording(subject, FDOTAP_MODE_TIMER, FDOTAP_RECORD_LOADS, COUNTER_DATA_SAMPLES);
    if (!probe->loads || probe->lookahead)
        return;
    fdotap_error_free(probe->loads);
    probe->loads =
        try_recording(subject, FDOTAP_MODE_LOOKAHEAD, FDOTAP_RECORD_LOADS, COUNTER_DATA_SAMPLES);
    probe->has_loads_by_lookahead = !probe->loads;
}

static fdotap_error *try_memory_access(const char *const *subject) {
    g_autoptr(launch) start = NULL;
    g_autoptr(target) child = NULL;
    TRY(launch_new(subject[0], &start));
    TRY(target_open(&(struct fdotap_record_options){.command = subject}, start, &child));
    TRY(lookahead_probe());
    return lookahead_probe_access(child->pids);
}

// 0 if the line is missing.
static uint64_t own_status(const char *key, unsigned base) {
    g_autofree char *value = procfs_status(getpid(), key);
    const char *digits = value ?: "";
    uint64_t number = 0;
    scan_digits(&digits, NULL, base, &number);
    return number;
}

static int restricting_ptrace_scope(void) {
    bool is_capable = own_status("CapEff", 16) >> CAP_SYS_PTRACE & 1;
    return is_capable ? 0 : (int)kernel_number(0, "/proc/sys/kernel/yama/ptrace_scope");
}

// The quota in a cgroup's cpu.max, such as "50000 100000", in CPUs. 0 for "max".
static double quota_in(const char *text) {
    uint64_t quota, period;
    if (!text || !scan_digits(&text, NULL, 10, &quota) || *text != ' ')
        return 0;
    text++;
    return scan_digits(&text, NULL, 10, &period) && period ? (double)quota / (double)period : 0;
}

// The least CPU quota of our cgroup and those above it, in CPUs, or 0.
static double cpu_quota(void) {
    double least = (double)kernel_number(-1, "/sys/fs/cgroup/cpu/cpu.cfs_quota_us") /
                   (double)kernel_number(1, "/sys/fs/cgroup/cpu/cpu.cfs_period_us");
    least = MAX(least, 0);
    g_autofree char *groups = kernel_text("/proc/self/cgroup");
    char *path = groups ? strstr(groups, "0::/") : NULL;
    for (char *slash = path ? strchrnul(path, '\n') : NULL; slash; slash = strrchr(path, '/')) {
        *slash = 0;
        g_autofree char *limit = kernel_text("/sys/fs/cgroup%s/cpu.max", path + strlen("0::"));
        double quota = quota_in(limit);
        if (quota && (!least || quota < least))
            least = quota;
    }
    return least;
}

static bool is_container(void) {
    return g_getenv("container") || g_getenv("KUBERNETES_SERVICE_HOST") ||
           access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0;
}

static uint64_t locked_memory(void) {
    struct rlimit limit;
    bool is_limited = getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
    return is_limited ? limit.rlim_cur : UINT64_MAX;
}

machine_probe machine_probe_run(const char *const *subject) {
    struct perf_event_attr idle = kernel_idle_event();
    machine_probe probe = {
        .kernel = kernel_version_check(),
        .perf_events = refusal_of_everything(),
        .memory_access = try_memory_access(subject),
        .ptrace_scope = restricting_ptrace_scope(),
        .has_breakpoints = lookahead_has_breakpoints(),
        .has_real_time = lookahead_has_real_time(),
        .paranoid_level = refusal_paranoid_level(),
        .may_record_machine = kernel_try_event(&idle, -1, sched_getcpu()) == 0,
        .is_container = is_container(),
        .has_seccomp_filter = own_status("Seccomp", 10) == 2,
        .cpu_quota = cpu_quota(),
        .locked_memory = locked_memory(),
    };
    probe_modes(subject, &probe);
    return probe;
}

void machine_probe_clear(machine_probe *probe) {
    fdotap_error *errors[] = {probe->kernel,       probe->perf_events, probe->hardware,
                              probe->lookahead,    probe->timer,       probe->loads,
                              probe->memory_access};
    for (size_t i = 0; i < G_N_ELEMENTS(errors); i++)
        fdotap_error_free(errors[i]);
}

const char *machine_probe_mode(const machine_probe *probe) {
    if (!probe->hardware)
        return "hardware";
    if (!probe->lookahead)
        return "lookahead";
    return probe->timer ? NULL : "timer";
}
