// Finds a thread's callers from a copy of its stack, long after the thread has gone on.
#pragma once

#include "collector/unwind/code_file.h"

struct caller {
    uint64_t return_address; // For a frame that a signal interrupted: its instruction, plus 1.
    uint64_t stack_pointer;  // After the return; 0 if unknown.
};

// The callers, innermost first. A frame that cannot be unwound ends the list.
struct callers {
    size_t count;
    struct caller items[STACK_MAX_DEPTH];
};

// `chain` is what the kernel found by following frame pointers from the same registers. It takes
// over where the copy ends, as far as the code really keeps frame pointers.
void unwind_copy(struct code_map *code, const struct stack_copy *copy, struct call_chain chain,
                 struct callers *ret);

// Takes a chain as it is, up to the first address that is no code.
void unwind_chain(struct code_map *code, struct call_chain chain, struct callers *ret);
