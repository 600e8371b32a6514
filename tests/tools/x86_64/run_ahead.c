// Starts a command, stops its first thread again and again, and runs the interpreter on it. With
// --compare it then single-steps the real thread, which must take the same branches, run as many
// instructions and arrive at the same registers. Prints totals as JSON, ends the command, and
// fails if there was a difference.
#include "collector/lookahead/interpreter/x86_64/machine.h"

#include <err.h>
#include <fcntl.h>
#include <jansson.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

static int trace_count = 100, branch_budget = 4000, gap_us = 2000, start_ms = 50;
static int access_period;
static gboolean compares, lists_mappings;

static const GOptionEntry options[] = {
    {"traces", 0, 0, G_OPTION_ARG_INT, &trace_count, "Stop after this many", "N"},
    {"branches", 0, 0, G_OPTION_ARG_INT, &branch_budget, "The budget of each trace", "N"},
    {"gap", 0, 0, G_OPTION_ARG_INT, &gap_us, "The mean time between traces", "MICROSECONDS"},
    {"start", 0, 0, G_OPTION_ARG_INT, &start_ms, "The time before the first", "MILLISECONDS"},
    {"accesses", 0, 0, G_OPTION_ARG_INT, &access_period, "Report one in this many", "N"},
    {"compare", 0, 0, G_OPTION_ARG_NONE, &compares, "Compare with single-stepping"},
    {"list-mappings", 0, 0, G_OPTION_ARG_NONE, &lists_mappings, "Act as before Linux 6.11"},
    {0}};

static pid_t start_command(char **command) {
    // On one CPU, as in a recording, the interpreter finds the caches as the program left them.
    cpu_set_t here = {0};
    CPU_SET(sched_getcpu(), &here);
    sched_setaffinity(0, sizeof here, &here);
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
        dup2(nowhere, STDOUT_FILENO);
        dup2(nowhere, STDERR_FILENO);
        execvp(command[0], command);
        _exit(127);
    }
    return pid;
}

static struct user_regs_struct get_registers(pid_t pid) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, pid, NULL, &registers) < 0)
        err(1, "PTRACE_GETREGS");
    return registers;
}

// Runs one instruction, with all its repetitions. Returns the signal that got in the way, or 0.
static int step(pid_t pid, struct user_regs_struct *registers) {
    struct user_regs_struct before;
    do {
        before = *registers;
        int status;
        if (ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL) < 0 || waitpid(pid, &status, 0) < 0 ||
            !WIFSTOPPED(status))
            errx(1, "the command ended within a trace");
        if (WSTOPSIG(status) != SIGTRAP)
            return WSTOPSIG(status);
        *registers = get_registers(pid);
    } while (registers->rip == before.rip && registers->rcx != before.rcx);
    return 0;
}

static bool registers_agree(const machine *m, const struct user_regs_struct *real) {
    machine *expected = interpreter_new();
    machine_set_registers(expected, 0, real);
    bool agree = !((m->flags ^ expected->flags) & STATUS_FLAGS & ~(m->flags >> 16));
    for (unsigned i = 0; i < CODE_PAGE; i++) {
        if (!m->unknown_bytes[i] && m->registers[i] != expected->registers[i]) {
            warnx("register %u is %#lx, not %#lx", i, expected->registers[i], m->registers[i]);
            agree = false;
        }
    }
    interpreter_free(expected);
    return agree;
}

// A signal ends the comparison early, and is left in `ret_signal`.
static bool thread_agrees(pid_t pid, const machine *m, const struct trace *trace, int *ret_signal) {
    struct user_regs_struct registers = get_registers(pid);
    size_t left = trace->branch_count;
    for (uint64_t i = 0; i < trace->instructions; i++) {
        uint64_t from = registers.rip;
        if ((*ret_signal = step(pid, &registers)))
            return *ret_signal != SIGSEGV && *ret_signal != SIGBUS && *ret_signal != SIGFPE;
        const struct branch_entry *next = left ? &trace->branches[left - 1] : NULL;
        if (next && next->from == from && next->to == registers.rip) {
            left--;
        } else if (registers.rip - from - 1 >= MAX_INSTRUCTION_BYTES) {
            warnx("instruction %lu branches from %#lx to %#llx", i, from, registers.rip);
            return false;
        }
    }
    bool is_between_instructions =
        trace->stop == STOP_BRANCH_BUDGET || trace->stop == STOP_SYSTEM_CALL;
    return !left && (!is_between_instructions || registers_agree(m, &registers));
}

static void add(json_t *object, const char *key, uint64_t amount) {
    json_object_set_new(object, key,
                        json_integer(json_integer_value(json_object_get(object, key)) + amount));
}

// Returns a signal to pass on.
static int take_trace(machine *m, pid_t pid, json_t *totals) {
    if (interpreter_capture(m, pid) != CAPTURE_OK)
        return 0;
    struct trace trace;
    interpreter_run(m, &(struct trace_request){pid, branch_budget, 0, access_period}, &trace);
    add(totals, "traces", 1);
    add(totals, "complete", trace_is_complete(&trace));
    add(totals, "branches", trace.branch_count);
    add(totals, "instructions", trace.instructions);
    add(totals, "accesses", trace.access_count);
    g_autofree char *reason = g_strjoin(": ", trace_stop_name(trace.stop), trace.stop_detail, NULL);
    add(json_object_get(totals, "stop_reasons"), reason, 1);
    int signal = 0;
    if (compares) {
        add(totals, "differences", !thread_agrees(pid, m, &trace, &signal));
        add(totals, "interrupted", signal != 0);
    }
    return signal;
}

int main(int argc, char **argv) {
    g_autoptr(GOptionContext) context = g_option_context_new("COMMAND...");
    g_option_context_add_main_entries(context, options, NULL);
    g_option_context_set_strict_posix(context, true);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || argc < 2)
        errx(2, "see --help");
    machine *m = interpreter_new();
    m->pages.remote.can_query &= !lists_mappings;
    pid_t pid = start_command(argv + 1);
    json_auto_t *totals = json_pack("{s:i, s:{}}", "traces", 0, "stop_reasons");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_usleep(start_ms * 1000);
    int status = 0;
    while (json_integer_value(json_object_get(totals, "traces")) < trace_count) {
        g_usleep(g_rand_int_range(random, gap_us / 2, gap_us * 3 / 2 + 1));
        if (ptrace(PTRACE_SEIZE, pid, NULL, NULL) < 0 ||
            ptrace(PTRACE_INTERRUPT, pid, NULL, NULL) < 0 || waitpid(pid, &status, 0) < 0 ||
            !WIFSTOPPED(status))
            break;
        intptr_t signal = status >> 16 ? take_trace(m, pid, totals) : WSTOPSIG(status);
        ptrace(PTRACE_DETACH, pid, NULL, signal);
    }
    if (!status || WIFSTOPPED(status)) { // Not yet reaped.
        kill(pid, SIGKILL);
        waitpid(pid, NULL, 0);
    }
    interpreter_free(m);
    json_dumpf(totals, stdout, JSON_SORT_KEYS);
    putchar('\n');
    return json_integer_value(json_object_get(totals, "differences")) != 0;
}
