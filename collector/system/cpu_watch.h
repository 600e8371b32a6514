// Tells which CPUs need perf events opened on them, as CPUs come and go.
//
// An event that follows a thread outlasts its CPU's time offline. One that covers a whole CPU, or a
// cgroup on it, does not: the kernel drops it without a word, and it must be opened again.
#pragma once

#include "collector/system/kernel.h"
#include "core/array.h"

DEFINE_ARRAY(cpu_array, int);

typedef struct cpu_watch cpu_watch;

cpu_watch *cpu_watch_new(bool has_cpu_wide_events);
void cpu_watch_free(cpu_watch *watch);

// The first call gives every CPU that is online. Later ones give those that have appeared since
// and, for CPU-wide events, those that have been away, however briefly. Call it as often as you
// like: it looks at most twice a second, and may need two looks. The caller frees the array.
cpu_array *cpu_watch_arrivals(cpu_watch *watch);
