// How often and how long traces may be, so that they cost the program its share of CPU time.
//
// The interval between traces follows what recent ones have cost, and widens while more has been
// spent than earned. Traces begin short and grow as the recording goes on, so that a short run is
// seen in many places and one trace is never a large part of all that has been earned.
#pragma once

#include "collector/lookahead/settings.h"

// Running means, in nanoseconds. Zero until an interval has been settled.
struct costs {
    double nanoseconds;   // Of an interval, in all.
    double tracing, work; // Of the links of an interval that had any, and what they gave.
    double fixed;         // Of a trace, apart from its links.
    double pending;       // The sum of such costs since the last trace.
};

// What the moments of one interval came to.
struct spending {
    uint64_t cost, work;
    unsigned traces;
};

struct budget {
    const struct lookahead_settings *settings;
    struct costs typical; // For threads that have none of their own yet.
    double threads;       // As many equally busy ones as would share the traces like those watched.
    double earned, balance;
    double unassigned;
};

void budget_init(struct budget *budget, const struct lookahead_settings *settings);

// The CPU time that the next interval should span.
uint64_t budget_interval(const struct budget *budget, const struct costs *own);

// What a trace should cost, and the work that would.
uint64_t budget_trace_cost(const struct budget *budget, const struct costs *own);
uint64_t budget_trace_length(const struct budget *budget, const struct costs *own);

// Work that belongs to no one trace, such as counting. The next traces pay for it.
void budget_add_overhead(struct budget *budget, uint64_t cost);

// Books an interval that stood for `cpu_time`. Returns its cost with its part of the overhead.
uint64_t budget_settle(struct budget *budget, struct costs *own, uint64_t cpu_time,
                       const struct spending *spent);
