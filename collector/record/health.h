// The recorder's health, as a file in Prometheus's text format. A thread of its own replaces the
// file every ten seconds and after each save, so that a slow disk costs no samples.
#pragma once

#include "collector/events.h"

typedef struct health health;

// Fails if the file cannot be created. With a `path` of NULL, nothing is written. The arguments
// must outlive the result.
fdotap_error *health_new(const char *path, struct event_sink *next, health **ret);

// Starts writing. Call it after a command has been forked.
fdotap_error *health_start(health *self);

// Writes the file a last time, if it has been started. Accepts NULL.
void health_free(health *self);

// Counts the events, and passes them on.
struct event_sink *health_sink(health *self);

// An attempt to save the recording.
struct save_outcome {
    bool has_failed;
    uint64_t removed; // Earlier recordings that had to go, to stay within the disk cap.
    uint64_t kept_bytes;
};

// Any thread may call this.
void health_note_save(health *self, const struct save_outcome *outcome);
