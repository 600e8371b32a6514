// One perf event, opened on every CPU for all of a target, with one ring for each CPU.
//
// For processes, the event is opened on each thread of each descendant, and inherited by later
// ones. Sampling starts at once or, for a waiting command, at its exec. Drain all rings from one
// thread with event_set_drain, or give each ring to a thread of its own.
#pragma once

#include "collector/perf/records.h"
#include "collector/system/ring.h"
#include "collector/system/target.h"

struct event_request {
    const char *name; // Static or interned.
    // The set fills in size, disabled, inherit, enable_on_exec, sample_id_all, read_format and the
    // clock, adds TID and TIME, and wakes at a quarter of the ring unless a wake-up is chosen.
    // It gives up what this kernel or user cannot have: precision, build ids, too high a frequency.
    // With write_backward the rings overwrite themselves, and their reader is the caller.
    struct perf_event_attr attr;
    bool is_load_event;
    bool with_names; // The rings also tell of each exec and rename, even while the event is paused.
    uint64_t access_weight;               // For its samples, if it sees every kind of access alike.
    const struct perf_event_attr *leader; // A counting event that must lead its group, or NULL.
    const GArray *cpus;                   // int; NULL for all that are online.
    size_t ring_size; // Bytes, a power of two. Halved as far as the limit on locked memory needs.
};

typedef struct event_set {
    struct perf_event_attr attr; // As the kernel took it.
    struct record_layout layout;
    const struct target *watched;
    bool with_names;
    struct ring *rings;
    size_t ring_count;
    GArray *events, *leaders, *namers; // Descriptors.
    uint64_t access_weight, lost_reported;
    uint32_t own_pid; // Set if the target can include us.
} event_set;

// A refusal names its cause and the fix. `watched` must outlive the set.
fdotap_error *event_set_open(const struct event_request *request, const struct target *watched,
                             event_set **ret);
void event_set_free(event_set *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(event_set, event_set_free)

// Appends the rings' descriptors.
void event_set_descriptors(const event_set *set, GArray *descriptors);

// Pauses or resumes the event, in inheriting threads too. Any thread may call it.
void event_set_enable(const event_set *set, bool is_enabled);

// Closes the events, in inheriting threads too, and keeps the rings.
void event_set_detach(event_set *set);

// Opens them again, on those threads of the target's processes that exist and allow it. Not for an
// event with a leader.
fdotap_error *event_set_attach(event_set *set);

// Decodes what the rings hold. We ourselves and threads outside our PID namespace are left out.
void event_set_drain(event_set *set, struct event_sink *sink);

// Disables and drains, and counts the losses that a full ring had no room to report.
void event_set_finish(event_set *set, struct event_sink *sink);
