// Whether a process can have left the floating-point modes that it started with.
//
// A sample does not show them, so the interpreter tries them all, which takes four times as long.
// Most programs have no instruction that could change them, and call no function that does. Reading
// their files proves that, once the trials have cost about as much as the reading would.
#pragma once

#include "collector/lookahead/snapshots.h"

// For one thread at a time.
typedef struct float_modes float_modes;

float_modes *float_modes_new(void);
void float_modes_free(float_modes *self);

// False unless it is proved. `trial_time` is what trials have taken so far, in nanoseconds.
bool float_modes_are_initial(float_modes *self, pid_t pid, const struct snapshot *process,
                             uint64_t trial_time);
