// The sources of one recording: it picks the mode, adds what the options ask for, and drives them
// as one.
#pragma once

#include "collector/source.h"
#include "collector/system/target.h"

typedef struct sources sources;

// Before the fork. `start` is NULL unless there is a command.
fdotap_error *sources_create(const struct fdotap_record_options *options, struct launch *start,
                             sources **ret);
void sources_free(sources *all);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sources, sources_free)

// Opens the first mode that works, and logs which and why.
fdotap_error *sources_open(sources *all, const struct target *watched);

// The modes that have been opened so far, or-ed.
enum recording_mode sources_modes(const sources *all);

// Appends the descriptors to poll, which can change with any drain.
void sources_descriptors(const sources *all, GArray *descriptors);

// Whether the next drain can wait for those descriptors, however long they take.
bool sources_are_patient(const sources *all);

// Whether events come in order of time, as they do from a mode that needs no other source.
bool sources_keep_order(const sources *all);

// Fails if the mode has stopped working and no other can take over.
fdotap_error *sources_drain(sources *all, struct event_sink *sink);

// Tells the mode of CPU time that was spent on counting and saving its samples.
void sources_charge(sources *all, uint64_t nanoseconds);

void sources_stop(sources *all, struct event_sink *sink);
