// Chooses which allocations to report, inside the profiled program.
//
// Each thread counts the bytes that it allocates, and the allocation that passes a random mark is
// sampled. Sampled addresses go into a fixed table, with a small filter in front for `free` to ask.
// Nothing here locks, allocates, blocks or holds a descriptor, so it is safe across fork and in
// signal handlers, and indifferent to what becomes of the recorder.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(hidden)

enum { FILTER_BITS = 18 };

extern __thread uint64_t bytes_counted, next_mark;
extern uint8_t sampled_filter[1 << FILTER_BITS]; // How many sampled addresses hash to each entry.

void sample_allocation(void *block, size_t size);
void report_if_sampled(void *block);

#pragma GCC visibility pop

static inline size_t hash_to_bits(uint64_t value, int bits) {
    return value * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

// The blocks of one page share a cache line of the filter, so it is warm wherever the heap is.
static inline size_t filter_index(const void *block) {
    uintptr_t address = (uintptr_t)block;
    return hash_to_bits(address >> 12, FILTER_BITS) ^ (address >> 6 & 63);
}

static inline bool is_past_mark(void) {
    return (int64_t)(bytes_counted - next_mark) > 0;
}

// `before` is bytes_counted from before the allocator was called. If that has moved, the
// allocator came back through another of our functions, as `new` does through malloc, and the block
// is counted already. Unlike a flag, this needs no undoing when an exception passes.
static inline void *note_allocation(void *block, size_t size, uint64_t before) {
    if (block && bytes_counted == before) {
        bytes_counted = before + (size ?: 1);
        if (__builtin_expect(is_past_mark(), 0))
            sample_allocation(block, size ?: 1);
    }
    return block;
}

// Call it before the allocator gets the block back, and another thread can be given its address.
static inline void note_free(void *block) {
    if (__builtin_expect(__atomic_load_n(&sampled_filter[filter_index(block)], __ATOMIC_RELAXED),
                         0))
        report_if_sampled(block);
}
