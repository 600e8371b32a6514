// Walks the stack by .eh_frame, with a private copy of the compiler's unwinder. It shares no state
// with the copy that the program throws exceptions with.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Stores return addresses outside this library, the innermost first, and returns how many.
__attribute__((visibility("hidden"))) size_t unwind_stack(uint64_t *stack, size_t max_depth);
