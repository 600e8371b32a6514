// Picks the code that a sample profile describes.
#pragma once

#include "core/stack_contexts.h"
#include "symbolizer/inline_stacks.h"
#include "symbolizer/symbols.h"
#include "writer/job.h"

// The ranges (struct code_range, ascending and disjoint) of every function that a count touches,
// and of every function whose name has the same stem. The callers in `contexts`, which may be NULL,
// count as touched.
fdotap_error *sampled_functions_find(const writer_job *job, const context_profile *contexts,
                                     debug_info *debug, const symbols *index, GArray **ret);

// Adds the parts of these functions that only DWARF knows of, and returns whether there were any.
// Clang's basic-block sections have no function symbols.
bool sampled_functions_complete(GArray *ranges, const inline_stacks *stacks);
