// Counts a sample's branches by calling context, in binaries with pseudo probes. A shadow stack
// follows the calls and returns: forwards from the stack at the start of a look-ahead trace, and
// backwards from the stack of a hardware sample.
#pragma once

#include "collector/unwind/unwind.h"

typedef struct calling_contexts calling_contexts;

// `limit` is for stack_table_limit.
calling_contexts *calling_contexts_new(size_t limit);
void calling_contexts_free(calling_contexts *contexts);

// Each branch adds `weight` to its row. `first` is the first of the trace's stack copies, unwound.
void calling_contexts_count_trace(calling_contexts *contexts, struct code_map *code,
                                  const struct sample_event *trace, const struct callers *first,
                                  uint64_t weight);

// `entries` are newest first, and `callers` is the stack after the newest.
void calling_contexts_count_sample(calling_contexts *contexts, struct code_map *code,
                                   const struct branch_entry *entries, size_t count,
                                   const struct callers *callers, uint64_t weight);
