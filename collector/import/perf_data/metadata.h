// What a perf.data file says about its records: the events and the build ids. A file has it in its
// header and its features; a pipe sends it as records. Damage fails the cursor that is passed.
#pragma once

#include "collector/import/perf_data/format.h"
#include "collector/perf/records.h"
#include "core/cursor.h"

enum { PERF_DATA_MAX_EVENTS = 1 << 14 };

struct file_event {
    struct perf_event_attr attr;
    struct record_layout layout;
};

struct metadata {
    GPtrArray *events;     // struct file_event.
    GHashTable *by_id;     // An id, as a pointer, to its struct file_event.
    GHashTable *build_ids; // Path to struct binary_id.
};

void metadata_init(struct metadata *meta);
void metadata_deinit(struct metadata *meta);

fdotap_error *metadata_add_event(struct metadata *meta, struct cursor attr, struct cursor ids);
void metadata_read_feature(struct metadata *meta, uint64_t feature, struct cursor *c);
void metadata_read_build_id(struct metadata *meta, struct cursor *c);
void metadata_read_event_update(struct metadata *meta, struct cursor *c);

// The event that wrote a record of the kernel's, or NULL if there are no events.
const struct file_event *metadata_event_of(const struct metadata *meta, const void *record,
                                           size_t size);
