// What inlining a function would cost: the bytes of its own code in the binary that was profiled.
// A copy that was inlined along the same calls is the best guess, since it was simplified for them.
#pragma once

#include "writer/sample/probes/context_tree.h"
#include "writer/sample/probes/probed_code.h"

// The tree runs backwards: below each function are its callers. A total is a size.
context_tree *body_sizes_measure(const probed_code *probed);

uint64_t body_size_in_context(const context_tree *sizes, const struct probe_context *context);
