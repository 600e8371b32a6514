// Counts what perf_script.c reads, for one binary.
//
// A mapping that `is_code` is one of that binary. A sample's period is its number of repeats. One
// in timer mode is an address alone, and counts only if no sample has branches. Any other has
// branches, a call stack, or both.
#pragma once

#include "collector/events.h"

typedef struct script_counter script_counter;

script_counter *script_counter_new(const elf_file *binary, struct recorded_binary *recorded);
void script_counter_free(script_counter *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(script_counter, script_counter_free)

struct event_sink *script_counter_sink(script_counter *self);

// Completes the recorded binary, after the last event.
void script_counter_finish(script_counter *self);
