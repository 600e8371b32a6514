// The threads that take the chains' links: one for each CPU on which a traced thread has run,
// pinned there. A trigger's sample wakes the holder, which takes the CPU from the sampled thread
// before that runs another instruction. Nothing is attached to the thread, so it runs on whenever
// the holder sleeps, is throttled or dies. A chain is passed to the holder of the CPU on which its
// thread ran last.
//
// One thread, the pacer's, makes all of these calls.
#pragma once

#include "collector/lookahead/assignment.h"
#include "collector/lookahead/outbox.h"

typedef struct holders holders;

// The arguments must outlive it.
fdotap_error *holders_new(const struct lookahead_settings *settings, outbox *box,
                          snapshots *processes, holders **ret);

// Ends all chains, and hands on what they have.
void holders_free(holders *crew);

// Readable when holders_take_outcome may have one.
int holders_descriptor(const holders *crew);

// Returns the number of the new chain, or -1 if the thread cannot be traced now.
int holders_start(holders *crew, const struct assignment *task);

// The thread's CPU time until the chain starts. 0 if it has, or has ended.
uint64_t holders_time_to_start(holders *crew, int number);

// Ends a chain that has not started, and says true. It then has no outcome.
bool holders_withdraw(holders *crew, int number);

// Closes a chain that has ended. False if there is none.
bool holders_take_outcome(holders *crew, struct outcome *ret);
