// Counts events, which must come in order of time, into a recording. It follows each process's
// mappings, so that a runtime address becomes an offset in a binary at once.
#pragma once

#include "collector/events.h"

typedef struct aggregator aggregator;

struct aggregator_options {
    // The processes run on this machine now, so their files are opened and identified.
    bool is_live;
    // Where to keep copies of sampled binaries that `convert` could not find by path. Or NULL.
    const char *cache_directory;
    uint64_t cache_limit; // In bytes.
    // Path to struct binary_id, for mappings that carry no build id. Borrowed; or NULL.
    GHashTable *build_ids;
    // Unless live: a file that may be one of those mapped, and no longer where it ran. Or NULL.
    const char *moved_binary;
};

// What the options point to must outlive the aggregator.
aggregator *aggregator_new(const struct aggregator_options *options);
void aggregator_free(aggregator *counts);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(aggregator, aggregator_free)

struct event_sink *aggregator_sink(aggregator *counts);

// Hands over what was counted since the last call. Processes and mappings stay, so counting goes
// on. With `is_last`, heap blocks that are still alive end now.
fdotap_recording *aggregator_take(aggregator *counts, bool is_last);

// The heap blocks that are still alive, as if they ended now. They live on in the aggregator, so
// the result belongs in a checkpoint only, which the next one replaces.
fdotap_recording *aggregator_preview_heap(const aggregator *counts);
