// The labelled parts of a recording. Each set of labels has a part, which is a plain recording with
// counters and binaries of its own; the outer recording holds what has no label. Profiles and
// reports are made from a plain recording, so their callers select and then flatten.
//
// Parts that differ only in instance labels (pods, hosts) form a group. A group of more than
// MAX_INSTANCES is folded into one part, which from then on takes in the whole group. The result
// depends only on which sets there were, so merging stays associative and commutative, and a
// recording does not grow as pods come and go.
#pragma once

#include "core/labels.h"
#include "core/recording.h"

enum { MAX_INSTANCES = 8 };

// COUNTER_DURATION is counted once for a whole host. Its other parts have the time of the intervals
// in which they had samples here, and it stands in where the host's own part is not selected.
#define COUNTER_LABELLED_DURATION "labelled_ns"

// The outer recording and then its parts, in order (fdotap_recording, borrowed).
GPtrArray *recording_parts(const fdotap_recording *recording);

// Finds or adds a part, without folding. The labels "" give the outer recording.
fdotap_recording *recording_part(fdotap_recording *recording, const char *labels);

// Takes a plain recording over, as a later stretch of the part with these labels.
void recording_adopt(fdotap_recording *run, const char *labels, fdotap_recording *later);

// Adds a later stretch of the same run, part by part: see recording_append_part.
void recording_append(fdotap_recording *run, const fdotap_recording *later);

// Drops the parts that the selector does not match. Returns whether it may have meant instances
// that are folded, and so cannot be told from the others.
bool recording_select(fdotap_recording *recording, const char *const *selector);

// Adds all parts to the outer recording, and forgets their labels.
void recording_flatten(fdotap_recording *recording);

// The recording itself if it is plain, else a flattened copy, which `*ret_copy` then owns.
const fdotap_recording *recording_plain(const fdotap_recording *recording,
                                        fdotap_recording **ret_copy);

// A plain recording with the sum of `parts` (fdotap_recording), less their own parts.
fdotap_recording *recording_sum_of(const GPtrArray *parts);

// Whether any binary of any part has counts.
bool recording_has_counts(const fdotap_recording *recording);

// The counts of one service: the parts with the same service and namespace.
struct service {
    char *name, *namespace; // Either may be NULL.
    GPtrArray *parts;       // fdotap_recording, borrowed.
    uint64_t samples;
    uint128 cycles; // What its samples in binaries stand for.
};

// The services (struct service) that have counts, the busiest first.
GPtrArray *recording_services(const fdotap_recording *recording);

// Stands in for the name of the counts without a service label.
#define UNLABELLED_SERVICE "unlabelled"

// "NAMESPACE/NAME" or "NAME".
char *service_title(const struct service *service);
