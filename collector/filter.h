// The one filter, for --only-command and --only-binary. It stands in front of both the perf.data
// writer and the aggregator, so the two always hold the same samples.
//
// A process is wanted while its name matches and it has code of a matching binary. The samples and
// allocations of other processes are dropped. Code of other binaries is marked `is_excluded`, so
// that nothing is attributed to it. Forks, names, mappings and exits always pass, because any
// process may take a wanted name later.
#pragma once

#include "collector/events.h"

// The matcher. `patterns` are shell patterns in a NULL-ended list; a list that is NULL or empty
// wants everything. Any thread may call these two.

// `name` is a process's, of which the kernel keeps only the first 15 bytes.
bool filter_wants_name(const char *const *patterns, const char *name);

// `path` is a mapping's, with or without " (deleted)". Its base name may match too.
bool filter_wants_binary(const char *const *patterns, const char *path);

typedef struct filter filter;

// For events of live processes, in order of time. The arguments must outlive the filter.
filter *filter_new(const char *const *commands, const char *const *binaries,
                   struct event_sink *next);
void filter_free(filter *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(filter, filter_free)

// Without patterns, this is `next` itself.
struct event_sink *filter_sink(filter *self);
