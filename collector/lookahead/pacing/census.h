// Lists the target's threads from /proc, with how busy each has been since the census before. The
// threads of a process that has not run meanwhile are not read again.
#pragma once

#include "collector/lookahead/pacing/panel.h"
#include "collector/lookahead/snapshots.h"
#include "collector/system/target.h"

DEFINE_ARRAY(pid_array, pid_t);

typedef struct census census;

// The arguments must outlive it.
census *census_new(const struct target *watched, const struct lookahead_settings *settings,
                   snapshots *processes);
void census_free(census *self);

// The threads that the filter wants. Processes that have made a thread or a child since the census
// before, and those children, are appended to `parents`.
candidate_array *census_take(census *self, uint64_t now, pid_array *parents);
