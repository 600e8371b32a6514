// The call stacks of a recording's samples, across all of its binaries, with names and source
// lines. The viewers' formats and the report's page are all made from it.
#pragma once

#include "core/array.h"
#include "writer/binary_view.h"

// A sampled instruction, or a call. A call's address is its last byte.
struct stack_place {
    const struct binary_view *view; // NULL for generated code, and for code that was left out.
    uint64_t address;
    const struct symbol *symbol; // Or NULL.
    struct source_location source;
};
DEFINE_ARRAY(stack_place_array, struct stack_place);

#define STACK_NO_CALLER UINT32_MAX

// A node of a tree, which comes after its caller. Only those of instructions have counts.
struct stack_node {
    uint32_t caller, place;
    uint64_t nanoseconds; // Of CPU time.
    uint64_t samples;     // For each instruction, these add up to its count in the view.
};
DEFINE_ARRAY(stack_node_array, struct stack_node);

typedef struct sampled_stacks {
    GPtrArray *views; // Those given, and after them those of binaries that only made calls.
    stack_place_array *places;
    stack_node_array *nodes;
    // What the above point into.
    GPtrArray *caller_views, *lines;
    fdotap_recording *caller_binaries;
} sampled_stacks;

// Borrows `views`. `options` are those of binary_choice.h, and may be NULL.
sampled_stacks *sampled_stacks_new(const GPtrArray *views, GHashTable *options);
void sampled_stacks_free(sampled_stacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(sampled_stacks, sampled_stacks_free)
