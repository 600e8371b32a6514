// Puts events in order of time. A mapping in one CPU's ring can explain a sample in another's, so
// events wait, as copies, until nothing older can still arrive. Equal times keep their order.
#pragma once

#include "collector/events.h"

typedef struct ordering ordering;

// Past `memory_limit` bytes, the older half of the waiting events goes on early.
ordering *ordering_new(struct event_sink *next, size_t memory_limit);
void ordering_free(ordering *order);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ordering, ordering_free)

void ordering_set_memory_limit(ordering *order, size_t memory_limit);

struct event_sink *ordering_sink(ordering *order);

// Call after each pass over all sources. Releases what is no newer than the pass before.
void ordering_end_round(ordering *order);

// Releases everything.
void ordering_flush(ordering *order);
