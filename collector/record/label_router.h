// Counts events apart by their labels, with one aggregator for each set that is in use.
#pragma once

#include "collector/aggregate/aggregator.h"

typedef struct label_router label_router;

// `labels` are those of the whole run, and get its counters. What `options` points to must outlive
// the router.
label_router *label_router_new(const struct aggregator_options *options, const char *labels);
void label_router_free(label_router *self);

struct event_sink *label_router_sink(label_router *self);

// The labels of the events that follow. Until the first call they are those of the run.
void label_router_choose(label_router *self, const char *labels);

// Ends the aggregators whose labels are missing from the set for the second time in a row. Their
// counts are kept.
void label_router_keep_only(label_router *self, GHashTable *labels);

// What holds for all parts of the recording since the last take.
struct stretch {
    enum recording_mode modes;
    uint64_t duration; // In nanoseconds.
    bool is_last;
};

// As aggregator_take and aggregator_preview_heap, but with a part for each set of labels.
fdotap_recording *label_router_take(label_router *self, const struct stretch *stretch);
fdotap_recording *label_router_preview_heap(const label_router *self);
