// A binary's counts, gathered by function and by branch instruction.
#pragma once

#include "writer/binary_view.h"

struct hot_function {
    const struct binary_view *view;
    const struct symbol *symbol; // NULL for all of a binary's code that has no symbol.
    uint64_t samples, branches;  // Taken branches, by their source.
};

// The functions (struct hot_function) of all the views that have counts, hottest first.
GArray *hot_functions(const GPtrArray *views);

// The demangled name, or the binary's in brackets. The caller frees it.
char *hot_function_name(const struct hot_function *function);

// How often each address ran, from the straight-line stretches between two branches.
typedef struct coverage coverage;
coverage *coverage_new(const struct binary_view *view);
void coverage_free(coverage *ran);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(coverage, coverage_free)

// Both come from the stretches alone. A stack's oldest branch ends none, so mixing in the branches'
// own counts would make every branch look taken too often.
struct branch_bias {
    uint64_t executed, taken;
};
struct branch_bias coverage_at(const coverage *ran, uint64_t address);
