// The order in which the pre-inliner visits functions: callers first. In a cycle of calls, the
// hottest calls decide who comes first.
#pragma once

#include "writer/sample/probes/context_tree.h"

// The functions (struct probe_function) of the contexts, which are listed after their callers.
// Calls of at most `cold` do not count.
GPtrArray *functions_callers_first(const probe_context_array *contexts, uint64_t cold);
