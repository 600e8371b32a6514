// The kernel's log costs a thread some microseconds each time it runs. For a server that wakes for
// every request that is several times the budget, so the log is then open only in short windows at
// random times. The CPU time seen in a window also stands for the gap before it.
#pragma once

#include "collector/lookahead/tracer.h"
#include "collector/perf/event_set.h"
#include "collector/source.h"

struct windows;

// Borrows its arguments. With `watch`, the source of processes, a gap has no perf event on the
// program at all; with NULL, the log is only disabled.
fdotap_error *windows_new(struct tracer *tracer, event_set *rings, struct source *watch,
                          struct windows **ret);
void windows_free(struct windows *windows);

// It becomes readable when windows_advance has work.
int windows_descriptor(const struct windows *windows);

// For the loop's thread: opens or closes a window, if that is due.
void windows_advance(struct windows *windows);

// Counts the gap so far. Call it before the tracer's counters are drained.
void windows_count_gap(struct windows *windows);

// Whether the log is open only in windows at present. Any thread may ask.
bool windows_have_gaps(const struct windows *windows);

// Whether the log of every CPU has been open from `since` until now. Any thread may ask.
bool windows_cover(const struct windows *windows, uint64_t since);

// The CPU time that a stretch in the log stands for. Any thread may ask.
uint64_t windows_weigh(struct windows *windows, uint64_t ns, uint64_t until);
