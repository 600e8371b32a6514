// A binary's branches by calling context, as writers read them.
//
// A context is a stack of return addresses in that one binary: it ends at a frame of another. A run
// of frames that repeats at once is kept once, and a tail call leaves no frame.
//
// A row of `contexts` says that code ran straight from its start to its source, and that the branch
// there went to its target. The start is ADDRESS_NONE where it is not known.
#pragma once

#include "core/array.h"
#include "core/recording.h"

struct calling_context {
    uint32_t caller; // Less than its own index. Index 0 stands for no known caller.
    uint64_t return_offset;
};
DEFINE_ARRAY(calling_context_array, struct calling_context);

struct context_count {
    uint32_t context;
    uint64_t from, to, count;
};
DEFINE_ARRAY(context_count_array, struct context_count);

// Addresses are file offsets. Counts have the unit of the binary's `branches`, and add up to them:
// those without a stack are in context 0. They are in order of context, `from` and `to`.
typedef struct context_profile {
    calling_context_array *contexts;
    context_count_array *ranges;   // `to` is the source of the branch that ends the range.
    context_count_array *branches; // In the context of their source. `to` may be ADDRESS_OUTSIDE.
} context_profile;

context_profile *context_profile_new(const struct recorded_binary *binary);
void context_profile_free(context_profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(context_profile, context_profile_free)

// 0 if no branch has a known caller.
static inline size_t stack_contexts_size(const struct stack_table *contexts) {
    return contexts->rows.size;
}

// The context after a call from `caller` that will return to `return_offset`.
uint32_t stack_contexts_enter(struct stack_table *contexts, uint32_t caller,
                              uint64_t return_offset);
