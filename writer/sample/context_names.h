// In a profile of whole calling contexts, each top-level node is named after its context, as LLVM's
// text spells it between brackets: "main:3 @ f:1.2 @ g" is g, called from that place in f, which
// main called.
#pragma once

#include "core/array.h"

#include <stdbool.h>
#include <stdint.h>

struct context_frame {
    const char *name;
    uint64_t place; // Of its call. 0 in the last frame.
};
DEFINE_ARRAY(context_frame_array, struct context_frame);

// The frames, outermost first, with their names in `strings`. NULL if this is no context's name.
context_frame_array *context_name_parse(const char *name, GStringChunk *strings);

// Appends a frame that calls another. The last frame is its bare name.
void context_name_add_caller(GString *name, struct context_frame caller);

// The function whose counts the context holds. It is a part of `name`.
const char *context_name_function(const char *name);
