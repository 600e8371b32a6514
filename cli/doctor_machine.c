// What this machine allows. Each way of sampling is tried for real, on a copy of ourselves, because
// settings mislead: a virtual machine may open an event that then never fires.
#include "cli/doctor.h"

#include "cli/llvm_bolt.h"
#include "cli/record.h"
#include "collector/lookahead/hold.h"
#include "collector/lookahead/holder.h"
#include "collector/system/procfs.h"
#include "collector/system/refusal.h"
#include "core/log.h"

#include <inttypes.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#define SUBJECT_CPU_NS 60000000
#define SUBJECT_WORDS (1 << 18)
#define TRIAL_OVERHEAD 30

// Branches, and loads that miss the first cache, since hardware samples only the slower loads.
void doctor_run_subject(void) {
    static volatile uint32_t words[SUBJECT_WORDS];
    struct timespec used = {0};
    for (uint32_t state = 1; !used.tv_sec && used.tv_nsec < SUBJECT_CPU_NS;) {
        for (int i = 0; i < 100000; i++) {
            state = state * 1664525 + 1013904223 + words[state % SUBJECT_WORDS];
            if (state >> 31)
                words[(state >> 8) % SUBJECT_WORDS]++;
        }
        if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used) != 0)
            return;
    }
}

// Records the subject, and expects the counter `evidence` to be above zero.
static fdotap_error *try_recording(const char *const *subject, enum fdotap_mode mode,
                                   uint32_t flags, const char *evidence) {
    struct fdotap_record_options options = {.size = sizeof options,
                                            .mode = mode,
                                            .flags = flags,
                                            .command = subject,
                                            .overhead = TRIAL_OVERHEAD};
    g_autoptr(fdotap_recording) recording = NULL;
    TRY(fdotap_record(&options, NULL, &recording));
    if (recording_counter(recording, evidence))
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED, "it starts, but a trial run gave no %s", evidence),
        "choose another --mode, or use a machine that passes more of its CPU through");
}

static const char *check_modes(const char *const *subject, json_t *findings) {
    bool hardware =
        add_outcome(findings, "branch hardware",
                    try_recording(subject, FDOTAP_MODE_HARDWARE, 0, COUNTER_BRANCH_ENTRIES),
                    FINDING_NOTE, "the CPU records branch stacks");
    bool lookahead =
        add_outcome(findings, "look-ahead",
                    try_recording(subject, FDOTAP_MODE_LOOKAHEAD, 0, COUNTER_BRANCH_ENTRIES),
                    hardware ? FINDING_NOTE : FINDING_PROBLEM, "gives branch traces");
    bool timer = add_outcome(findings, "timer",
                             try_recording(subject, FDOTAP_MODE_TIMER, 0, COUNTER_SAMPLES),
                             FINDING_PROBLEM, "gives samples");

    g_autoptr(fdotap_error) no_hardware_loads =
        try_recording(subject, FDOTAP_MODE_TIMER, FDOTAP_RECORD_LOADS, COUNTER_DATA_SAMPLES);
    if (no_hardware_loads && lookahead)
        add_outcome(findings, "load sampling",
                    try_recording(subject, FDOTAP_MODE_LOOKAHEAD, FDOTAP_RECORD_LOADS,
                                  COUNTER_DATA_SAMPLES),
                    FINDING_NOTE, "by look-ahead, without latencies; the hardware offers none");
    else
        add_outcome(findings, "load sampling", g_steal_pointer(&no_hardware_loads), FINDING_NOTE,
                    "in hardware");
    return hardware ? "hardware" : lookahead ? "lookahead" : timer ? "timer" : NULL;
}

static fdotap_error *try_ptrace(const char *const *subject) {
    g_autoptr(launch) start = NULL;
    g_autoptr(target) child = NULL;
    TRY(launch_new(subject[0], &start));
    TRY(target_open(&(struct fdotap_record_options){.command = subject}, start, &child));
    return hold_probe(child->pids);
}

static void check_ptrace(const char *const *subject, json_t *findings) {
    fdotap_error *err = try_ptrace(subject);
    int64_t scope = kernel_number(0, "/proc/sys/kernel/yama/ptrace_scope");
    g_autofree char *capabilities = procfs_status(getpid(), "CapEff");
    bool is_capable = g_ascii_strtoull(capabilities ?: "0", NULL, 16) >> CAP_SYS_PTRACE & 1;
    if (!err && scope > 0 && !is_capable)
        add_finding(findings, "ptrace", FINDING_NOTE,
                    "for -p, run as root or 'sudo sysctl kernel.yama.ptrace_scope=0'",
                    "only of commands that fdotap starts: kernel.yama.ptrace_scope is %" PRId64,
                    scope);
    else
        add_outcome(findings, "ptrace", err, FINDING_PROBLEM, "allowed");
}

static void *try_real_time(void *unused) {
    return GINT_TO_POINTER(holder_raise_priority());
}

static void check_real_time(json_t *findings) {
    if (g_thread_join(g_thread_new("real time", try_real_time, NULL)))
        add_finding(findings, "real-time priority", FINDING_OK, NULL, "allowed");
    else
        add_finding(findings, "real-time priority", FINDING_NOTE,
                    "'sudo prlimit --rtprio=1 --pid $$', or 'docker run --ulimit rtprio=1'",
                    "denied, so look-ahead takes fewer traces on a busy machine");
}

static void check_paranoid(json_t *findings) {
    int64_t level = kernel_number(2, "/proc/sys/kernel/perf_event_paranoid");
    g_autoptr(fdotap_error) denied = refusal_of_everything();
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof attr,
                                   .config = PERF_COUNT_SW_DUMMY,
                                   .disabled = true,
                                   .exclude_kernel = true};
    int whole_cpu = kernel->open(&attr, -1, sched_getcpu(), -1, PERF_FLAG_FD_CLOEXEC);
    if (whole_cpu >= 0)
        kernel->close(whole_cpu);
    if (denied)
        add_finding(findings, "paranoid level", FINDING_PROBLEM, denied->hint, "%" PRId64 ": %s",
                    level, denied->message);
    else if (whole_cpu < 0)
        add_finding(
            findings, "paranoid level", FINDING_NOTE,
            "for -a and --cgroup, run as root or 'sudo sysctl kernel.perf_event_paranoid=0'",
            "%" PRId64 ": only your own processes can be recorded", level);
    else
        add_finding(findings, "paranoid level", FINDING_OK, NULL,
                    "%" PRId64 ": this user can record processes, cgroups and the machine", level);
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
        char *period;
        double quota = g_ascii_strtod(limit ?: "max", &period);
        quota = quota ? quota / g_ascii_strtod(period, NULL) : 0;
        if (quota && (!least || quota < least))
            least = quota;
    }
    return least;
}

static void check_container(json_t *findings) {
    g_autoptr(GString) limits = g_string_new(NULL);
    bool is_container = g_getenv("container") || g_getenv("KUBERNETES_SERVICE_HOST") ||
                        access("/.dockerenv", F_OK) == 0 || access("/run/.containerenv", F_OK) == 0;
    g_string_append(limits, is_container ? "in a container" : "no sign of a container");
    g_autofree char *seccomp = procfs_status(getpid(), "Seccomp");
    bool has_filter = g_strcmp0(seccomp, "2") == 0;
    g_string_append(limits, has_filter ? "; a seccomp filter" : "; no seccomp filter");
    double quota = cpu_quota();
    if (quota)
        g_string_append_printf(limits, "; a quota of %.3g CPUs, which fdotap shares", quota);
    else
        g_string_append(limits, "; no CPU quota");
    struct rlimit locked = {0};
    if (getrlimit(RLIMIT_MEMLOCK, &locked) == 0 && locked.rlim_cur != RLIM_INFINITY)
        g_string_append_printf(limits, "; %" PRIu64 " KiB of locked memory",
                               (uint64_t)locked.rlim_cur / 1024);

    g_autoptr(fdotap_error) denied = has_filter ? refusal_of_everything() : NULL;
    if (denied)
        add_finding(findings, "container limits", FINDING_PROBLEM,
                    "'docker run --cap-add PERFMON --cap-add SYS_PTRACE'", "%s", limits->str);
    else if (quota && quota < 1)
        add_finding(findings, "container limits", FINDING_NOTE,
                    "for timings that throttling does not blur, 'docker run --cpus 2'", "%s",
                    limits->str);
    else
        add_finding(findings, "container limits", FINDING_OK, NULL, "%s", limits->str);
}

const char *doctor_check_machine(json_t *findings) {
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    const char *subject[] = {self ?: "/proc/self/exe", "doctor", "--" DOCTOR_SUBJECT_OPTION, NULL};
    fdotap_set_log_handler(NULL, NULL); // What the trials say is in the findings.
    const char *mode = check_modes(subject, findings);
    messages_start();
    check_ptrace(subject, findings);
    check_real_time(findings);
    check_paranoid(findings);
    check_container(findings);
    return mode;
}

void doctor_check_optimizers(json_t *findings) {
    g_autofree char *llvm_bolt = NULL;
    fdotap_error *missing = llvm_bolt_find(&llvm_bolt);
    if (!missing)
        missing = llvm_bolt_run(llvm_bolt, (const char *[]){"--version", NULL}, NULL);
    add_outcome(findings, "llvm-bolt", missing, FINDING_PROBLEM, llvm_bolt);

    static const struct {
        const char *program, *takes, *fix;
    } others[] = {
        {"gcc", "--gcov", "'apt install gcc'"},
        {"clang", "--llvm and --memprof", "'apt install clang'"},
        {"rustc", "--llvm", "'apt install rustc'"},
        {"ld.lld", "--order", "'apt install lld'"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++) {
        g_autofree char *path = newest_program(others[i].program);
        add_finding(findings, others[i].program, path ? FINDING_OK : FINDING_NOTE,
                    path ? NULL : others[i].fix, "%s; it takes %s", path ?: "not on PATH",
                    others[i].takes);
    }
}
