// An input without build ids knows its binaries by path alone. Then only the times of files can
// tell whether the file at that path is still the one that ran.
#pragma once

#include "core/input.h"
#include "core/recording.h"

// Sets `is_newer`, `was_replaced` and `is_unchanged` of such binaries; none for a pipe, which has
// no time. `devices` gives a path the device (dev_t, as a pointer) that it was mapped from, or is
// NULL.
void file_times_compare(const input *in, GHashTable *devices, fdotap_recording *recording);
