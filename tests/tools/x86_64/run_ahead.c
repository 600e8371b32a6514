// Starts a command, stops its first thread again and again, and runs the interpreter on it. With
// --compare it then single-steps the real thread, which must take the same branches, run as many
// instructions and arrive at the same registers. Prints totals as JSON, ends the command, and
// fails if there was a difference.
//
// With --sampled it starts from no more than a perf sample would have, and --compare steps on to
// where the link says that a breakpoint would meet the thread, and goes on from there.
#include "collector/lookahead/interpreter/x86_64/machine.h"
#include "collector/lookahead/verify/stepper.h"

#include <err.h>
#include <fcntl.h>
#include <jansson.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>

static int trace_count = 100, branch_budget = 4000, gap_us = 2000, start_ms = 50;
static int access_period;
static gboolean compares, lists_mappings, is_sampled;

static const GOptionEntry options[] = {
    {"traces", 0, 0, G_OPTION_ARG_INT, &trace_count, "Stop after this many", "N"},
    {"branches", 0, 0, G_OPTION_ARG_INT, &branch_budget, "The budget of each link", "N"},
    {"gap", 0, 0, G_OPTION_ARG_INT, &gap_us, "The mean time between traces", "MICROSECONDS"},
    {"start", 0, 0, G_OPTION_ARG_INT, &start_ms, "CPU time before the first", "MILLISECONDS"},
    {"accesses", 0, 0, G_OPTION_ARG_INT, &access_period, "Report one in this many", "N"},
    {"compare", 0, 0, G_OPTION_ARG_NONE, &compares, "Compare with single-stepping"},
    {"list-mappings", 0, 0, G_OPTION_ARG_NONE, &lists_mappings, "Act as before Linux 6.11"},
    {"sampled", 0, 0, G_OPTION_ARG_NONE, &is_sampled, "Use only what a perf sample has"},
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

// By the command's own clock, so that it gets past its start however busy the machine is.
static void wait_for_start(pid_t pid) {
    clockid_t clock;
    struct timespec used;
    siginfo_t ended = {0};
    while (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &used) == 0 &&
           used.tv_sec * 1000 + used.tv_nsec / 1000000 < start_ms &&
           waitid(P_PID, pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 && !ended.si_pid)
        g_usleep(5000);
}

static struct user_regs_struct get_registers(pid_t pid) {
    struct user_regs_struct registers;
    if (ptrace(PTRACE_GETREGS, pid, NULL, &registers) < 0)
        err(1, "PTRACE_GETREGS");
    return registers;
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

// Of a link that ends between two instructions, the count and the registers must be right too.
static bool ends_alike(struct stepper *stepper, const machine *m, const struct link *link) {
    if (link->is_cut || m->trials.are_needed ||
        (link->stop != STOP_BRANCH_BUDGET && link->stop != STOP_SYSTEM_CALL))
        return true;
    while (stepper->steps < link->instructions)
        if (!stepper_step(stepper))
            return true;
    struct user_regs_struct registers = get_registers(stepper->tid);
    return stepper->steps == link->instructions && registers_agree(m, &registers);
}

// A signal ends the comparison early, and is left in `ret_signal`.
static bool thread_agrees(pid_t pid, const machine *m, const struct link *link,
                          struct meeting meeting, int *ret_signal) {
    struct stepper stepper = {.tid = pid, .ip = link->start_ip};
    if (stepper_follow(&stepper, link, meeting) && !ends_alike(&stepper, m, link))
        return false;
    if (meeting.address)
        stepper_arrive(&stepper, link, meeting);
    if (stepper.state == STEPPING_ENDED)
        errx(1, "the command ended within a link");
    if (stepper.state == STEPPING_DIFFERS)
        warnx("%s", stepper.difference);
    *ret_signal = stepper.signal;
    return stepper.state != STEPPING_DIFFERS;
}

static void add(json_t *object, const char *key, uint64_t amount) {
    json_object_set_new(object, key,
                        json_integer(json_integer_value(json_object_get(object, key)) + amount));
}

// Returns a signal to pass on.
static int take_trace(machine *m, pid_t pid, json_t *totals) {
    if (interpreter_load_stopped(m, pid) != CAPTURE_OK)
        return 0;
    static uint64_t mappings_key;
    struct link_request request = {.pid = pid,
                                   .max_branches = branch_budget,
                                   .deadline = UINT64_MAX,
                                   .soft_deadline =
                                       is_sampled, // Long past, so that chains have many seams.
                                   .access_period = access_period,
                                   .mappings_key = ++mappings_key};
    struct thread_facts facts = {0};
    struct meeting meeting = {0};
    struct link link;
    int signal = 0;
    bool agrees = true;
    do {
        struct registers sampled;
        if (is_sampled && registers_of_stopped(pid, &sampled))
            interpreter_load_sample(m, pid, &sampled, meeting.address, &facts);
        interpreter_run(m, &request, &link);
        if (!is_sampled || link.stop == STOP_BRANCH_BUDGET || !link_find_meeting(&link, &meeting))
            meeting.address = 0;
        add(totals, "links", 1);
        add(totals, "branches", link.branch_count);
        add(totals, "instructions", link.instructions);
        add(totals, "accesses", link.access_count);
        g_autofree char *reason =
            g_strjoin(": ", link_stop_name(link.stop), link.stop_detail, NULL);
        add(json_object_get(totals, "stop_reasons"), reason, 1);
        agrees = !compares || thread_agrees(pid, m, &link, meeting, &signal);
        request.max_branches -= link.branch_count;
        request.follows_last_run = !link.is_cut;
        if (link.effect != CALL_RETURNS)
            request.mappings_key = ++mappings_key;
    } while (compares && agrees && !signal && meeting.address && request.max_branches);
    add(totals, "traces", 1);
    add(totals, "complete", link.stop <= STOP_SYSTEM_CALL);
    add(totals, "differences", !agrees);
    add(totals, "interrupted", signal != 0);
    return signal;
}

int main(int argc, char **argv) {
    g_autoptr(GOptionContext) context = g_option_context_new("COMMAND...");
    g_option_context_add_main_entries(context, options, NULL);
    g_option_context_set_strict_posix(context, true);
    if (!g_option_context_parse(context, &argc, &argv, NULL) || argc < 2)
        errx(2, "see --help");
    machine *m = interpreter_new();
    m->run.pages.remote.can_query &= !lists_mappings;
    pid_t pid = start_command(argv + 1);
    json_auto_t *totals = json_pack("{s:i, s:{}}", "traces", 0, "stop_reasons");
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    wait_for_start(pid);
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
