// Where the time went, as a tree of functions. Inlined functions have nodes of their own.
#pragma once

#include "writer/sampled_stacks.h"

struct tree_function {
    char *name;                     // Demangled. Without a symbol, the binary's name in brackets.
    const struct binary_view *view; // NULL outside all binaries.
    bool is_inlined;
};
DEFINE_ARRAY(tree_function_array, struct tree_function);

// Node 0 is the root, which has no function. Any other comes after its caller.
struct tree_node {
    uint32_t caller, function;
    uint64_t own_time, total_time; // In nanoseconds of CPU time.
};
DEFINE_ARRAY(tree_node_array, struct tree_node);

typedef struct call_tree {
    tree_function_array *functions;
    tree_node_array *nodes;
} call_tree;

// It points to the views of `stacks`.
call_tree *call_tree_new(const fdotap_recording *recording, const sampled_stacks *stacks);
void call_tree_free(call_tree *tree);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(call_tree, call_tree_free)
