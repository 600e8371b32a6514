// Chooses the moments at which traces start, so that every moment of user time is as likely.
//
// Each watched thread's CPU time is cut into intervals, and one moment in each is drawn at random.
// Its trace stands for the whole interval, so the intervals may follow the budget without bending
// the counts. A timer costs something each time its thread gets a CPU. So for a thread that often
// does, the pacer only reads its clock until the moment is near.
//
// It has no thread, clock or system call of its own: all that comes through `struct pacer_world`.
#pragma once

#include "collector/lookahead/assignment.h"
#include "collector/lookahead/pacing/budget.h"
#include "collector/lookahead/pacing/panel.h"
#include "collector/system/schedstat.h"

// Embed it as the first member. The calls are those of schedstat.h and holding/holders.h.
struct pacer_world {
    bool (*read_clock)(struct pacer_world *world, pid_t pid, pid_t tid, struct schedstat *ret);
    int (*start)(struct pacer_world *world, const struct assignment *task);
    uint64_t (*time_to_start)(struct pacer_world *world, int chain);
    bool (*withdraw)(struct pacer_world *world, int chain);
    // Tells of a chosen moment that has come: what it stood for, and what it cost.
    void (*book)(struct pacer_world *world, uint64_t cpu_time, uint64_t cost);
};

typedef struct pacer pacer;

// The arguments must outlive it.
pacer *pacer_new(struct pacer_world *world, struct budget *budget, GRand *random);
void pacer_free(pacer *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(pacer, pacer_free)

// Watches these threads from now on, and no others.
void pacer_set_panel(pacer *self, const candidate_array *members, uint64_t now);

// Also watches a thread that has just been made, of which it hears with this chance; or no longer
// one that has exited.
void pacer_add_newborn(pacer *self, pid_t pid, pid_t tid, double chance, uint64_t now);
void pacer_remove(pacer *self, pid_t tid);

// Watches a thread again at once, if it has been passed over or left out.
void pacer_recall(pacer *self, pid_t pid, pid_t tid, double chance, uint64_t now);

size_t pacer_thread_count(const pacer *self);

void pacer_take_outcome(pacer *self, const struct outcome *outcome, uint64_t now);

// Does what is due, and returns when to call it next; UINT64_MAX if nothing is planned.
uint64_t pacer_advance(pacer *self, uint64_t now);
