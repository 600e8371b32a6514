// Turns branch stacks into triples (source, target, next source), each counted in its binary.
//
// The same few thousand triples come again and again, so they are first counted by their runtime
// addresses in a small table. Only when that is flushed are they looked up in the process's
// mappings.
#pragma once

#include "collector/aggregate/process_table.h"

typedef struct branch_stacks branch_stacks;

branch_stacks *branch_stacks_new(process_table *table);
void branch_stacks_free(branch_stacks *stacks);

// Each entry adds `weight` to its row. Returns the number of entries left out as empty, wrong-path
// or duplicated.
size_t branch_stacks_count(branch_stacks *stacks, uint32_t pid, const struct sample_event *sample,
                           uint64_t weight, bool is_second_half);

// Whether the newest entry only repeats the one before it, and so is left out.
bool branch_stacks_start_with_copy(branch_stacks *stacks, uint32_t pid,
                                   const struct sample_event *sample);

// Moves the counts to their binaries. Call it before mappings change and before counts are read.
void branch_stacks_flush(branch_stacks *stacks);

// From now on, branches in this range count for the kernel's binary.
void branch_stacks_map_kernel(branch_stacks *stacks, const struct mapped_code *range);
