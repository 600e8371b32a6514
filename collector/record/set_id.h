// Notices processes that the kernel has taken our perf events from. It does that at the exec of a
// set-user-ID or set-group-ID program, of one with file capabilities, and of one that its user
// cannot read. What we see is an exec, and then an exit before the program has even been mapped.
#pragma once

#include "collector/events.h"

typedef struct set_id_watch set_id_watch;

// For events in order of time. All go on to `next`, but for the exits that are none.
set_id_watch *set_id_watch_new(struct event_sink *next);
void set_id_watch_free(set_id_watch *self);

struct event_sink *set_id_watch_sink(set_id_watch *self);

// Whether a process has lost its events since the last call, and could get new ones now.
bool set_id_watch_take_reachable(set_id_watch *self);

// The name of the latest such process that could not, or NULL. It has exited, or is closed to us.
const char *set_id_watch_missed(const set_id_watch *self);
