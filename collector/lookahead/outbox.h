// Carries traces and counters from look-ahead's threads to the record loop. Any thread may put
// something in; only the loop drains.
#pragma once

#include "collector/lookahead/snapshots.h"

enum tally {
    TALLY_CPU_TIME,
    TALLY_COST,
    TALLY_PAUSED,
    TALLY_HOLDS,
    TALLY_LONG_PAUSES,
    TALLY_INSTRUCTIONS,
    TALLY_INTERPRETING,
    TALLY_TRIALS,
    TALLY_IN_SYSTEM_CALL,
    TALLY_RESTARTED,
    TALLY_NO_BREAKPOINT,
    // Samples that started no link.
    TALLY_IN_KERNEL,
    TALLY_OTHER_CPU,
    TALLY_NOT_PREEMPTED,
    TALLY_BACKLOG,
    // Times that a thread could not be traced.
    TALLY_DENIED,
    TALLY_FOREIGN,
    TALLY_DEBUGGED,
    TALLY_PARENT,
    TALLY_NO_RESOURCES,
    TALLY_COUNT,
};

// A trace, or a part of one, as it grows link by link.
struct trace {
    struct event event; // A sample, whose arrays point into this struct.
    struct snapshot *snapshot;
    struct data_access *accesses;
    GByteArray *stack_copies;
    size_t capacity;
    struct branch_entry entries[]; // Filled downward, so that the newest comes first.
};

typedef struct outbox outbox;

// `settings` must outlive it.
fdotap_error *outbox_new(const struct lookahead_settings *settings, outbox **ret);
void outbox_free(outbox *box);

// Readable when so much waits that the loop should drain.
int outbox_descriptor(const outbox *box);

// Whether the loop is so far behind that no more traces should be taken.
bool outbox_is_full(const outbox *box);

// An empty trace with room for so many entries. It takes over the reference to `explained_by`.
struct trace *outbox_begin_trace(outbox *box, pid_t pid, pid_t tid, size_t capacity,
                                 struct snapshot *explained_by);

// An entry of zeros says that nothing is known between its neighbours.
void trace_add_entry(struct trace *trace, struct branch_entry entry);

// Accesses are kept only for a trace of one link.
void trace_add_link(struct trace *trace, const struct link *link);

void outbox_put_trace(outbox *box, struct trace *trace);

// For a process that has no trace yet. It takes over the reference.
void outbox_put_snapshot(outbox *box, pid_t pid, struct snapshot *taken);

void outbox_put_exit(outbox *box, pid_t pid);

void outbox_count(outbox *box, enum tally tally, uint64_t amount);
uint64_t outbox_total(const outbox *box, enum tally tally);

void outbox_count_pause(outbox *box, uint64_t pause);
void outbox_count_link(outbox *box, const struct link *link);

// `reason` and `detail` are static strings, and the latter may be NULL.
void outbox_count_trace(outbox *box, const char *reason, const char *detail, bool is_complete);

// Emits what waits, and the counters' growth since the last call.
void outbox_drain(outbox *box, struct event_sink *sink);
