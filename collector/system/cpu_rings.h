// A ring buffer for each CPU, into which events on that CPU are redirected.
//
// Each ring belongs to an idle event on our own thread. One on a thread of the target would hang up
// when that thread exits, and wake poll for ever after.
#pragma once

#include "collector/system/cpu_watch.h"
#include "collector/system/ring.h"

DEFINE_ARRAY(ring_array, struct ring);

// Adds a ring for each of `cpus` that has none, for events like `writer`, whose clock and wake-up
// it takes; without a watermark it wakes at a quarter. `size` is in bytes, a power of two. It is
// halved until these rings leave locked memory for further ones. On an error, none is added.
fdotap_error *cpu_rings_add(ring_array *rings, const cpu_array *cpus,
                            const struct perf_event_attr *writer, size_t size);

// NULL if that CPU has none. Valid until rings are added.
struct ring *cpu_rings_find(const ring_array *rings, int cpu);

void cpu_rings_free(ring_array *rings);
