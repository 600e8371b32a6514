// One trace in the making: a chain of links, each interpreted while the thread waits for its CPU.
//
// A timer starts the first link. Where a link ends, at a system call or at anything else that the
// interpreter cannot foresee, a breakpoint is set on the place where the thread will next be, and
// its sample starts the next link. If that sample finds the thread gone on, the breakpoint waits
// for the next time that the thread comes by. Where no breakpoint can serve, a short timer does.
//
// A chain has no thread and no lock. Whoever is woken by its tap calls chain_step and chain_arm.
#pragma once

#include "collector/lookahead/assignment.h"
#include "collector/lookahead/holding/tap.h"
#include "collector/lookahead/outbox.h"

// What all chains of a recording share.
struct chain_context {
    const struct lookahead_settings *settings;
    outbox *box;
    snapshots *processes;
    _Atomic uint64_t mappings_keys;
    _Atomic bool has_seen_no_wait;
    _Atomic int short_links; // Still to come.
};

// How the caller came to run.
struct wakeup {
    int cpu;
    uint64_t listening_since, time;
    uint64_t wait;    // In the run queue, as the scheduler counts it; UINT64_MAX if unknown.
    bool has_hung_up; // The thread has exited, or the kernel has taken the events off it.
};

struct chain {
    struct chain_context *context;
    struct tap tap;
    struct outcome outcome; // Its `left` is what the assignment still asks for.
    bool has_ended;

    bool needs_arming;
    struct meeting meeting; // With the address 0 for a timer.
    uint64_t wanted_stack;  // The stack pointer of a hit that was missed, or 0.
    unsigned links, misses, spins;
    struct branch_entry joint; // Stands between the last link and the next, if `has_joint`.
    bool has_joint;

    struct thread_facts facts;
    uint64_t mappings_key; // Renewed whenever the thread may have run unseen.
    bool has_lost_stack;   // It may have, since the trace's last copy of the stack.
    bool is_whole;         // The last link was not cut.
    struct snapshot *snapshot;
    struct trace *trace; // Not yet handed on. It has `branches`, whose links have `work`.
    uint64_t branches, work;
    uint64_t held_since; // When the pause of the last step began, or 0 if it held nothing.
    // That the thread has taken, and the links have read, since the caller last cleared these.
    uint64_t traps, new_pages;
};

// Opens the tap, with nothing armed yet. Returns 0 or an errno.
int chain_open(struct chain *chain, struct chain_context *context, const struct assignment *task);

// Takes what the tap has, and runs a link if the thread is held. `interpreter` may be NULL if none
// is free.
void chain_step(struct chain *chain, const struct wakeup *wakeup, struct interpreter *interpreter);

// Sets the next trigger, if the last step called for one. A holder on `chain->tap.cpu` should be
// listening by then.
void chain_arm(struct chain *chain);

// The CPU time until the first link starts, or 0 if it has or will not.
uint64_t chain_time_to_start(struct chain *chain);

// Hands on what there is, and closes the tap.
void chain_close(struct chain *chain);
