// Takes traces: holds a thread, runs the interpreter ahead of it, lets it go, and queues the result
// for the record loop. What picks the thread and the moment is the caller's business.
//
// Holders call it from their own threads, often at real-time priority. So it takes no lock and
// allocates nothing while a thread is stopped.
#pragma once

#include "collector/lookahead/budget.h"
#include "collector/lookahead/selection.h"

enum tally {
    TALLY_CPU_TIME,
    TALLY_UNLOGGED,
    TALLY_PAUSED,
    TALLY_HOLDS,
    TALLY_LONG_PAUSES,
    TALLY_INSTRUCTIONS,
    TALLY_INTERPRETING,
    TALLY_IN_SYSTEM_CALL,
    TALLY_RESTARTED,
    // Samples that gave no trace.
    TALLY_NOT_PREEMPTED,
    TALLY_RAN_AGAIN,
    TALLY_DIVERTED,
    TALLY_GONE,
    TALLY_BACKLOG,
    TALLY_REFUSED,
    // Threads that could not be held, each counted once.
    TALLY_THREADS_DEBUGGED,
    TALLY_THREADS_DENIED,
    TALLY_THREADS_FOREIGN,
    TALLY_THREADS_PARENT,
    // Not counters of the recording.
    TALLY_BRANCHES,
    TALLY_UNREADABLE,
    TALLY_COUNT,
};

struct tracer_settings {
    double share;       // Of CPU time, as a fraction.
    uint64_t max_pause; // In nanoseconds.
    uint32_t depth, access_period;
};

struct tracer {
    struct tracer_settings settings;
    struct budget *budget;
    struct selection *selection; // Borrowed.
    int attention_fd;            // An eventfd that asks the record loop for a drain.

    GAsyncQueue *interpreters;      // All of them: as many as were ever needed at once.
    GAsyncQueue *idle_interpreters; // The one with the warmest caches first.
    GAsyncQueue *traces, *spare_buffers;
    _Atomic double margin; // The part of a pause kept for ending the trace and for letting go.
    _Atomic size_t queued_bytes;
    _Atomic uint64_t tallies[TALLY_COUNT], longest_pause;
    uint64_t reported[TALLY_COUNT];
};

fdotap_error *tracer_new(const struct tracer_settings *settings, struct selection *selection,
                         struct tracer **ret);
void tracer_free(struct tracer *tracer);

// A thread to trace now.
struct attempt {
    pid_t pid, tid;
    uint64_t since; // When we took the CPU from it, which is when its pause began.
    struct purse *purse;
    // When the thread last got a CPU after `since`, 0 if it has not, or UINT64_MAX if that cannot
    // be told. It is stopped only while this is 0. NULL for a blind stop.
    uint64_t (*last_ran)(const struct attempt *attempt);
    // Whether a trace from the stopped thread would be of use. Or NULL.
    bool (*is_wanted)(const struct attempt *attempt);
    void *context;
};

// False if the thread is still attached: the calling thread must then exit without delay.
bool tracer_take(struct tracer *tracer, const struct attempt *attempt);

// Credits a thread that the filters name with the time that it has run.
void tracer_earn(struct tracer *tracer, struct purse *purse, pid_t tid, uint64_t ns, uint64_t now);

// Emits the queued traces, and the counters' growth since the last call.
void tracer_drain(struct tracer *tracer, struct event_sink *sink);
