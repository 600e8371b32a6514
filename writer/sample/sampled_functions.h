// Picks the code that a sample profile describes.
#pragma once

#include "symbolizer/inline_stacks.h"
#include "symbolizer/symbols.h"
#include "writer/conversion.h"

// The ranges (struct code_range, ascending and disjoint) of every function that a count touches,
// and of every function whose name has the same stem.
fdotap_error *sampled_functions_find(const conversion *job, debug_info *debug, const symbols *index,
                                     GArray **ret);
