// Inline functions that both units of the symbolizer's test program use, in C and in C++.
#pragma once

#define ALWAYS_INLINE static inline __attribute__((always_inline))
#define NEVER_INLINE __attribute__((noinline))

ALWAYS_INLINE unsigned scramble(unsigned x) {
    if (x & 8)
        x = x * 2654435761U;
    return x ^ (x >> 7);
}

ALWAYS_INLINE unsigned scramble_twice(unsigned x) {
    return scramble(x) + scramble(x + 3); // Two inlined calls on one line.
}

unsigned other_unit(unsigned rounds);
unsigned twin_a(unsigned x);
unsigned twin_b(unsigned x);
unsigned discarded(volatile unsigned *x);
