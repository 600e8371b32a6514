// The page's data on who calls whom.
#pragma once

#include "report/report.h"

// `binaries`: the paths of the report's binaries, and then of those that only made calls.
// `frames`: for each function of the call tree, its name, its binary or -1, and 1 if it is inlined.
// `nodes`: for each node but the root, its caller, its frame, and its own and total nanoseconds.
json_t *page_call_tree(const report *self);

// For each pair of the report's functions: the caller or -1, the callee, and how many calls and
// tail calls the branches show.
json_t *page_call_counts(const report *self);
