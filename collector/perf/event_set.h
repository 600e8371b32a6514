// One perf event, opened on every CPU for all of a target, with one ring for each CPU.
//
// For processes, the event is opened on each thread of each descendant, and inherited by later
// ones. Sampling starts at once or, for a waiting command, at its exec. A set belongs to one
// thread.
#pragma once

#include "collector/perf/records.h"
#include "collector/system/cpu_rings.h"
#include "collector/system/target.h"

struct event_request {
    const char *name; // Static or interned.
    // The set fills in size, disabled, inherit, enable_on_exec, sample_id_all, read_format and the
    // clock, adds TID and TIME, and wakes at a quarter of the ring unless a wake-up is chosen.
    // It gives up what this kernel or CPU cannot have: precision, too high a frequency.
    struct perf_event_attr attr;
    bool is_load_event;
    bool is_common; // Any running code makes it count, so silence means that it does not work.
    uint64_t access_weight; // For its samples, if it sees every kind of access alike.
    bool has_leader;
    struct perf_event_attr leader; // A counting event that must lead its group.
    const char *unit_name;         // Interned. Only CPUs with this PMU get the event; NULL for all.
    size_t ring_size;              // As for cpu_rings_add.
};

struct opened {
    int fd, cpu;
    bool is_leader;
};
DEFINE_ARRAY(opened_array, struct opened);

typedef struct event_set {
    struct event_request request;
    struct perf_event_attr attr; // As the kernel took it.
    struct record_layout layout;
    const struct target *watched;
    cpu_watch *cpus;
    ring_array *rings;
    opened_array *events;
    bool is_settled;                 // The kernel has taken `attr` once.
    uint64_t count, lost;            // Of the events that have been closed.
    uint64_t lost_reported;          // By records in the rings.
    uint64_t samples, branch_stacks; // Drained so far. Only stacks that hold a branch count.
    uint32_t own_pid;                // Set if the target can include us.
} event_set;

// A refusal names its cause and the fix. `watched` must outlive the set.
fdotap_error *event_set_open(const struct event_request *request, const struct target *watched,
                             event_set **ret);
void event_set_free(event_set *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(event_set, event_set_free)

// Appends the rings' descriptors.
void event_set_descriptors(const event_set *set, GArray *descriptors);

// Opens the event on CPUs that have appeared or come back, and appends the descriptors of new
// rings. Call it before each drain. True if there were such CPUs, on which records were missed.
bool event_set_follow_cpus(event_set *set, GArray *descriptors);

// Decodes what the rings hold. We ourselves and threads outside our PID namespace are left out.
void event_set_drain(event_set *set, struct event_sink *sink);

// Ends the event and drains, and counts the losses that a full ring had no room to report.
void event_set_finish(event_set *set, struct event_sink *sink);
