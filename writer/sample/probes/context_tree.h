// Counts by calling context. A context is a function, below the context and the call probe that it
// was called from, whether or not that call was inlined.
#pragma once

#include "symbolizer/pseudo_probes.h"
#include "writer/sample/profile.h"

struct probe_context;
DEFINE_ARRAY(probe_context_array, struct probe_context *);

struct probe_context {
    const struct probe_function *function; // NULL at the root.
    struct probe_context *caller;
    uint32_t call_index;
    unsigned __int128 key; // Orders the callees of one caller.
    probe_context_array *callees;
    struct sample_node *counts; // Its own, without children. NULL if it has none.
    struct probe_context *heir; // That took `counts` over when this one was merged into it.
};

typedef struct context_tree {
    struct probe_context *root;
    GPtrArray *contexts;   // Owns them all, even those that were merged away.
    sample_profile *store; // Owns their counts.
} context_tree;

context_tree *context_tree_new(void);
void context_tree_free(context_tree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(context_tree, context_tree_free)

// NULL if there is no such callee. Below the root, the index is 0.
struct probe_context *context_find(const struct probe_context *caller, uint32_t call_index,
                                   const struct probe_function *function);

// Adds the callee if it is missing.
struct probe_context *context_add(context_tree *tree, struct probe_context *caller,
                                  uint32_t call_index, const struct probe_function *function);

// The same, but a run of calls that repeats at once is kept once, and a context that would be too
// deep for a profile starts again at the root.
struct probe_context *context_enter(context_tree *tree, struct probe_context *caller,
                                    uint32_t call_index, const struct probe_function *function);

// Adds the counts if they are missing.
struct sample_node *context_counts(context_tree *tree, struct probe_context *context);

// How often a context with counts was entered, by its own counts and by those of its caller.
uint64_t context_call_count(const struct probe_context *context);

// Moves a context and all below it to its function's context at the root.
void context_promote(context_tree *tree, struct probe_context *context);

// All contexts but the root, breadth first.
probe_context_array *context_tree_list(const context_tree *tree);

// These fill an empty profile. The first nests each context in its caller, as an inlined call.
void context_tree_write_nested(const context_tree *tree, sample_profile *profile);
void context_tree_write_whole(const context_tree *tree, sample_profile *profile);
