// Finds out whether a hardware event really works, by sampling our own thread with it.
//
// That it opens proves nothing in a virtual machine. KVM accepts an event that its filter forbids
// and never counts it, and reads zeros from the branch stack while the host has taken that away.
#pragma once

#include "collector/perf/event_set.h"

// Takes the sets (event_set) of one event, one for each kind of core. Returns an error only if the
// trial shows that the event does not work. It ends at the first good sample, or after 20 ms of
// CPU.
fdotap_error *trial_run(const GPtrArray *sets);
