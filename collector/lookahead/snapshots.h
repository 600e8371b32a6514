// What look-ahead knows of processes: a snapshot from /proc for each that it traces. A trace is
// handed on together with the snapshot that explains its addresses, so no perf event has to follow
// the program's mappings. Any thread may call these.
#pragma once

#include "collector/lookahead/interpreter/interpreter.h"
#include "collector/lookahead/settings.h"

// It never changes, and is counted by references.
struct snapshot {
    uint64_t serial; // No two of a table have the same.
    uint64_t time, cost, life;
    bool is_wanted; // By the filter and the selector.
    GPtrArray *events;
    union listed_mapping_array *mappings;
};

struct snapshot *snapshot_ref(struct snapshot *taken);
void snapshot_unref(struct snapshot *taken);
typedef struct snapshot snapshot;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(snapshot, snapshot_unref)

// Whether it has the mappings of code that the link used, and with `with_data` the others too.
bool snapshot_explains(const struct snapshot *taken, const struct link *link, bool with_data);

void snapshot_emit(const struct snapshot *taken, uint64_t time, struct event_sink *sink);

typedef struct snapshots snapshots;

// `settings` must outlive the table.
snapshots *snapshots_new(const struct lookahead_settings *settings);
void snapshots_free(snapshots *table);

// These three return a reference, or NULL.

// The newest that there is.
struct snapshot *snapshots_find(snapshots *table, pid_t pid);

// Reads /proc now.
struct snapshot *snapshots_take(snapshots *table, pid_t pid);

// Reads /proc unless the newest is recent, measured by what it cost and by the process's age.
struct snapshot *snapshots_refresh(snapshots *table, pid_t pid);

// After an exec, or when the id belongs to a new process.
void snapshots_forget(snapshots *table, pid_t pid);

// Drops those that are not recent.
void snapshots_sweep(snapshots *table);
