// Keeps what has been counted, and gets it to the disk while the recording goes on: as checkpoints
// of one file, or as a folder of rotated recordings. It writes on a thread of its own, so that a
// slow disk costs no samples. Counts that could not be written wait for the next attempt.
#pragma once

#include <fdotap/record.h>

#include "collector/record/health.h"

typedef struct saver saver;

// Fails if the files cannot be created. The arguments outlive the saver.
fdotap_error *saver_new(const struct fdotap_record_options *options, health *metrics, saver **ret);
void saver_free(saver *self);

// Whether it is time for saver_add, so many seconds into the recording.
bool saver_is_due(saver *self, double elapsed);

// When that will next be so. Infinite if never.
double saver_next_due(const saver *self);

// Takes the counts of an interval over, and saves in the background. `preview`, which is taken
// over too, goes into this checkpoint and no later one. It may be NULL.
void saver_add(saver *self, fdotap_recording *interval, fdotap_recording *preview);

// What its background threads have used so far, in nanoseconds.
uint64_t saver_cpu_time(const saver *self);

// Takes the last counts over, and saves. After a failure, call it with NULL to try again.
fdotap_error *saver_finish(saver *self, fdotap_recording *interval);

// Writes what saver_finish could not to the folder for temporary files. Returns the path, or NULL.
char *saver_rescue(const saver *self);

// The whole recording or, with rotation, only its counters. Call it last.
fdotap_recording *saver_take_result(saver *self);
