#include "collector/lookahead/verify/stepper.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#ifdef __aarch64__
enum { LONGEST_INSTRUCTION = 4 };
#else
enum { LONGEST_INSTRUCTION = 15 };
#endif

G_GNUC_PRINTF(2, 3) static void differ(struct stepper *stepper, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(stepper->difference, sizeof stepper->difference, format, arguments);
    va_end(arguments);
    stepper->state = STEPPING_DIFFERS;
}

static bool agrees(const struct stepper *stepper) {
    return stepper->state == STEPPING_AGREES;
}

static bool step_once(struct stepper *stepper) {
    if (!agrees(stepper))
        return false;
    int status = 0;
    struct registers registers;
    ptrace(PTRACE_SINGLESTEP, stepper->tid, NULL, NULL); // If it was killed, the wait says so.
    if (waitpid(stepper->tid, &status, __WALL) < 0 || !WIFSTOPPED(status)) {
        stepper->state = STEPPING_ENDED;
        return false;
    }
    int signal = WSTOPSIG(status);
    bool is_event = status >> 16;
    if (signal == SIGTRAP && !is_event && registers_of_stopped(stepper->tid, &registers)) {
        stepper->ip = registers_ip(&registers);
        return true;
    }
    stepper->signal = is_event ? 0 : signal;
    stepper->state = STEPPING_INTERRUPTED;
    if (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE)
        differ(stepper, "the instruction at %#" PRIx64 " faults", stepper->ip);
    return false;
}

bool stepper_step(struct stepper *stepper) {
    enum { MOST_REPETITIONS = 1 << 20 };
    uint64_t from = stepper->ip;
    for (unsigned i = 0; step_once(stepper) && stepper->ip == from; i++)
        if (i == MOST_REPETITIONS)
            stepper->state = STEPPING_INTERRUPTED;
    stepper->steps++;
    return agrees(stepper);
}

static bool has_branched(const struct stepper *stepper, uint64_t from) {
    return stepper->ip - from - 1 >= LONGEST_INSTRUCTION;
}

// A step makes an exclusive store fail, which the branch after it then shows.
static void note_wrong_way(struct stepper *stepper, const struct link *link, uint64_t from) {
    if (link->bars_breakpoint && link->bars_breakpoint(link->remote, from - LONGEST_INSTRUCTION))
        stepper->state = STEPPING_INTERRUPTED;
    else
        differ(stepper, "the thread goes from %#" PRIx64 " to %#" PRIx64, from, stepper->ip);
}

bool stepper_follow(struct stepper *stepper, const struct link *link, struct meeting meeting) {
    unsigned passes = 0;
    for (size_t left = link->branch_count - link->past_branches; left && agrees(stepper);) {
        const struct branch_entry *next = &link->branches[left - 1];
        uint64_t from = stepper->ip;
        passes += from == meeting.address && (stepper->steps || !link->skips_breakpoint);
        bool jumps_to_itself = next->from == from && next->to == from;
        stepper->steps += jumps_to_itself;
        if (!(jumps_to_itself ? step_once(stepper) : stepper_step(stepper)))
            break;
        if (next->from == from && next->to == stepper->ip)
            left--;
        else if (next->from == from || has_branched(stepper, from))
            note_wrong_way(stepper, link, from);
    }
    if (agrees(stepper) && meeting.address && passes != meeting.passes)
        differ(stepper, "the thread passes %#" PRIx64 " %u times, not %u", meeting.address, passes,
               meeting.passes);
    return agrees(stepper);
}

bool stepper_arrive(struct stepper *stepper, const struct link *link, struct meeting meeting) {
    uint64_t address = meeting.address - (meeting.fork_address ? LONGEST_INSTRUCTION : 0);
    while (agrees(stepper) && stepper->ip != address) {
        uint64_t from = stepper->ip;
        if (stepper_step(stepper) && !link->is_in_vdso && has_branched(stepper, from))
            note_wrong_way(stepper, link, from);
    }
    if (meeting.fork_address && step_once(stepper) && stepper->ip != meeting.address &&
        stepper->ip != meeting.fork_address)
        note_wrong_way(stepper, link, address);
    return agrees(stepper);
}
