// The findings about this machine, and about the optimizers that it has.
#include "cli/doctor.h"

#include "cli/llvm_bolt.h"
#include "cli/record.h"
#include "collector/record/machine_probe.h"
#include "collector/system/kernel_version.h"
#include "collector/system/refusal.h"
#include "core/log.h"

#include <inttypes.h>

static void add_modes(const machine_probe *probe, json_t *findings) {
    add_outcome(findings, "branch hardware", probe->hardware, FINDING_NOTE,
                "the CPU records branch stacks");
    add_outcome(findings, "look-ahead", probe->lookahead,
                probe->hardware ? FINDING_PROBLEM : FINDING_NOTE, "gives branch traces");
    add_outcome(findings, "timer", probe->timer, FINDING_PROBLEM, "gives samples");
    add_outcome(findings, "load sampling", probe->loads, FINDING_NOTE,
                probe->has_loads_by_lookahead
                    ? "by look-ahead, without latencies; the hardware offers none"
                    : "in hardware");
}

static void add_needs_of_lookahead(const machine_probe *probe, json_t *findings) {
    if (!probe->memory_access && probe->ptrace_scope)
        add_finding(findings, "ptrace", FINDING_NOTE,
                    "for -p, run as root or 'sudo sysctl kernel.yama.ptrace_scope=0'",
                    "only of commands that fdotap starts: kernel.yama.ptrace_scope is %d",
                    probe->ptrace_scope);
    else
        add_outcome(findings, "ptrace", probe->memory_access, FINDING_PROBLEM, "allowed");

    if (probe->has_breakpoints)
        add_finding(findings, "breakpoints", FINDING_OK, NULL, "available in hardware");
    else if (!probe->lookahead)
        add_finding(findings, "breakpoints", FINDING_NOTE,
                    "use a machine that offers the CPU's debug registers",
                    "none in hardware, so each trace of look-ahead ends at a system call");

    if (probe->has_real_time)
        add_finding(findings, "real-time priority", FINDING_OK, NULL, "allowed");
    else
        add_finding(findings, "real-time priority", FINDING_NOTE,
                    "'sudo prlimit --rtprio=1 --pid $$', or 'docker run --ulimit rtprio=1'",
                    "denied, so look-ahead takes fewer traces on a busy machine");
}

static void add_paranoid_level(const machine_probe *probe, json_t *findings) {
    int level = probe->paranoid_level;
    const fdotap_error *denied = probe->perf_events;
    if (denied)
        add_finding(findings, "paranoid level", FINDING_PROBLEM, denied->hint, "%d: %s", level,
                    denied->message);
    else if (!probe->may_record_machine)
        add_finding(
            findings, "paranoid level", FINDING_NOTE,
            "for -a and --cgroup, run as root or 'sudo sysctl kernel.perf_event_paranoid=0'",
            "%d: only your own processes can be recorded", level);
    else
        add_finding(findings, "paranoid level", FINDING_OK, NULL,
                    "%d: this user can record processes, cgroups and the machine", level);
}

static void add_container_limits(const machine_probe *probe, json_t *findings) {
    g_autoptr(GString) limits =
        g_string_new(probe->is_container ? "in a container" : "no sign of a container");
    g_string_append(limits,
                    probe->has_seccomp_filter ? "; a seccomp filter" : "; no seccomp filter");
    if (probe->cpu_quota)
        g_string_append_printf(limits, "; a quota of %.3g CPUs, which fdotap shares",
                               probe->cpu_quota);
    else
        g_string_append(limits, "; no CPU quota");
    if (probe->locked_memory != UINT64_MAX)
        g_string_append_printf(limits, "; %" PRIu64 " KiB of locked memory",
                               probe->locked_memory / 1024);

    g_autofree char *grant =
        g_strdup_printf("'docker run --cap-add %s --cap-add SYS_PTRACE'", refusal_capability());
    if (probe->has_seccomp_filter && probe->perf_events)
        add_finding(findings, "container limits", FINDING_PROBLEM, grant, "%s", limits->str);
    else if (probe->cpu_quota && probe->cpu_quota < 1)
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
    g_auto(machine_probe) probe = machine_probe_run(subject);
    messages_start();
    add_outcome(findings, "kernel", probe.kernel, FINDING_PROBLEM,
                "Linux " OLDEST_KERNEL " or later");
    add_modes(&probe, findings);
    add_needs_of_lookahead(&probe, findings);
    add_paranoid_level(&probe, findings);
    add_container_limits(&probe, findings);
    return machine_probe_mode(&probe);
}

void doctor_check_optimizers(json_t *findings) {
    g_autofree char *llvm_bolt = NULL;
    g_autoptr(fdotap_error) missing = llvm_bolt_find(&llvm_bolt);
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
