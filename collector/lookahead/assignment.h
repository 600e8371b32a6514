// What pacing/ asks of holding/, and what it hears back.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// One trace to take. Times are in nanoseconds.
struct assignment {
    pid_t pid, tid;
    int cpu; // Where the thread is likely to run, or -1.
    // It starts at the first of so many moments, `delay` of CPU time apart, that is in user code.
    unsigned moments;
    uint64_t delay;
    uint64_t work;       // Its length, as the interpreter counts it.
    uint64_t stands_for; // The CPU time that the whole of it represents.
    uint64_t most_cost;  // It ends early rather than cost the program more.
    bool has_initial_float_modes;
    bool is_newborn; // The thread has only just been made.
    // The rest of a trace whose thread exited. It starts as soon as this one is in user code.
    bool is_remainder;
};

enum outcome_kind {
    OUTCOME_TRACED,
    OUTCOME_IN_KERNEL, // The thread ran kernel code at each moment, so there was nothing to trace.
    OUTCOME_EXITED,
    OUTCOME_PASSED_OVER, // The filter does not name the process, or it cannot be traced.
};

struct outcome {
    enum outcome_kind kind;
    struct assignment left; // The assignment, less what was done of it.
    bool has_begun;         // The chosen moment came.
    uint64_t cost, branches, work;
};
