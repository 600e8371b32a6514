// The allocation contexts of one binary, as a recording holds them. A context is a call stack,
// reduced to its return addresses in that binary.
#pragma once

#include "core/cursor.h"
#include "core/error.h"

// All zeros is an empty set.
struct heap_contexts {
    GHashTable *by_stack;
};

void heap_contexts_deinit(struct heap_contexts *contexts);
size_t heap_contexts_size(const struct heap_contexts *contexts);
void heap_contexts_merge(struct heap_contexts *into, const struct heap_contexts *from,
                         uint64_t weight);

// The body of the recording's heap section. Equal sets give equal bytes.
void heap_contexts_encode(const struct heap_contexts *contexts, GString *out);

// Adds the section's contexts. Damage fails the cursor.
void heap_contexts_decode(struct heap_contexts *contexts, struct cursor *c);
