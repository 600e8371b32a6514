// Finds the callers of each sample, and counts its instruction and its branches under them.
#pragma once

#include "collector/aggregate/calling_contexts.h"

// All zeros has seen no sample.
struct call_stacks {
    bool is_live;               // A recorder keeps fewer stacks in memory than an import.
    calling_contexts *contexts; // Made when a binary with pseudo probes first shows.
};

void call_stacks_deinit(struct call_stacks *stacks);

// The weights are those that the flat tables got. `skipped` entries, the newest, were left out
// there.
void call_stacks_count(struct call_stacks *stacks, struct code_map *code,
                       const struct sample_event *sample, size_t skipped, uint64_t sample_weight,
                       uint64_t branch_weight);
