// Tells why the kernel refused a perf event, and what to do about it. One errno has many causes, so
// this looks at the settings and tries simpler events.
#pragma once

#include "collector/system/kernel.h"

// For a failed open of the event `name` on the thread `pid`, or on whole CPUs if that is -1.
fdotap_error *refusal_of_open(int errnum, const char *name, const struct perf_event_attr *attr,
                              pid_t pid);

int refusal_paranoid_level(void);

// The capability that allows perf events here, without its "CAP_".
const char *refusal_capability(void);

// For a ring that could not be mapped even at its smallest.
fdotap_error *refusal_of_ring(int errnum);

// NULL if we may open at least a timer on ourselves; else why perf events are denied altogether.
fdotap_error *refusal_of_everything(void);
