// Knows the labels of each process. It drops the events of processes that --select does not match,
// and tells the router the labels of every event that it passes on.
//
// A process's cgroup is read when it is first seen, at each exec and snapshot, and once a second
// while it is sampled. If its labels change between execs, a snapshot of it is emitted, because the
// aggregator of the new labels has not seen its mappings.
#pragma once

#include "collector/record/label_router.h"

#include <fdotap/record.h>

typedef struct label_tracker label_tracker;

// For events of live processes, in order of time. `labels` are those of the whole run. The
// arguments must outlive the tracker, and `next` must lead to the router without delay.
label_tracker *label_tracker_new(const struct fdotap_record_options *options, const char *labels,
                                 label_router *router, struct event_sink *next);
void label_tracker_free(label_tracker *self);

// This is `next` itself unless a cgroup or the machine is recorded, or there is a selector.
struct event_sink *label_tracker_sink(label_tracker *self);

// Forgets the processes that have gone, and ends the routes that no process has. Call it often:
// calls that follow each other closely do nothing.
void label_tracker_sweep(label_tracker *self);
