// The overhead controller. Running earns credit and pauses spend it, in two kinds of account.
//
// A purse belongs to one CPU, and keeps all pauses together within the share of all
// CPU time. The thread that is sampled when the purse is full gets the trace, so threads weigh as
// their CPU time does. A thread's own account lends one pause, without which no short-lived thread
// would ever be traced; it must run that debt off before the next.
//
// Times are in nanoseconds. Any thread may call these, each with a purse of its own.
#pragma once

#include "core/error.h"

#include <sys/types.h>

struct purse {
    int64_t credit;
    int64_t jitter;     // Credit to wait for beyond one pause, so that no rhythm can form.
    uint64_t unsampled; // CPU time since the last trace: what the next one stands for.
};

struct budget;

// `share` is a fraction of CPU time.
struct budget *budget_new(double share, uint64_t max_pause);
void budget_free(struct budget *budget);

// From now on threads earn `share` of their CPU time, less `switch_cost` each time they run.
void budget_set_terms(struct budget *budget, double share, double switch_cost);

// The thread has run for `cpu_time` at a stretch, until `now`.
void budget_earn(struct budget *budget, struct purse *purse, pid_t tid, uint64_t cpu_time,
                 uint64_t now);

// The CPU time that must pass before the purse can pay for a pause; 0 if it can.
uint64_t budget_shortfall(const struct budget *budget, const struct purse *purse);

bool budget_is_in_debt(struct budget *budget, pid_t tid);

// How long the thread's next pause may be. Long traces yield more branches for their time and
// short ones cover more phases, so a thread's pauses start short and grow as it keeps running.
uint64_t budget_pause_for(struct budget *budget, pid_t tid);

// `cost` is a pause and our work around it.
void budget_spend(struct budget *budget, struct purse *purse, pid_t tid, uint64_t cost,
                  uint64_t now);

// Puts off the next attempt on a thread that could not be held. True the first time.
bool budget_put_off(struct budget *budget, pid_t tid, uint64_t now);

// Closes the accounts of threads that have not run for long, most of which have exited.
void budget_forget_idle(struct budget *budget, uint64_t now);
