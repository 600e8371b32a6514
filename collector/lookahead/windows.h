// The kernel's log costs a thread some microseconds each time it runs. For a server that wakes for
// every request that is several times the budget, so the log is then open only in short windows at
// random times. The CPU time seen in a window also stands for the gap before it.
#pragma once

#include "collector/lookahead/holder.h"

// The result holds nobody, but runs and is destroyed as a holder. It borrows `rings`.
struct holder *windows_new(struct tracer *tracer, const event_set *rings, struct windows **ret);

// Whether the log of every CPU has been open from `since` until now.
bool windows_cover(const struct windows *windows, uint64_t since);

// The CPU time that a stretch in the log stands for.
uint64_t windows_weigh(struct windows *windows, uint64_t ns, uint64_t until);
