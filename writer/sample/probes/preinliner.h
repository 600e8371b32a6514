// Decides which calls Clang is to inline, with the whole program in view. The counts of a context
// are of use only if its call is inlined, so all other contexts are added to their function's own.
#pragma once

#include "writer/sample/probes/context_tree.h"
#include "writer/sample/probes/probed_code.h"

// Afterwards, a context with counts is at the root, or is to be inlined into one that has counts.
void preinline(context_tree *tree, const probed_code *probed, bool assumes_lto);
