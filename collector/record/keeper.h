// Keeps what has been counted, and gets it to the disk while the recording goes on: as checkpoints
// of one file, or as a folder of rotated recordings. It writes on a thread of its own, so that a
// slow disk costs no samples. Counts that could not be written wait for the next attempt.
#pragma once

#include <fdotap/record.h>

#include "core/recording.h"

typedef struct keeper keeper;

// Fails if the files cannot be created. `options` outlives the keeper.
fdotap_error *keeper_new(const struct fdotap_record_options *options, keeper **ret);
void keeper_free(keeper *kept);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(keeper, keeper_free)

// Whether it is time for keeper_add, so many seconds into the recording.
bool keeper_is_due(keeper *kept, double elapsed);

// When that will next be so. Infinite if never.
double keeper_next_due(const keeper *kept);

// Takes the counts of an interval, and saves in the background.
void keeper_add(keeper *kept, fdotap_recording *interval);

// Takes the last counts and saves. `*ret` is set also on an error.
fdotap_error *keeper_finish(keeper *kept, fdotap_recording *interval, fdotap_recording **ret);
