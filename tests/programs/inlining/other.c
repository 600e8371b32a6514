#include "shared.h"

#define TIMES_4(code) code code code code

// Over 8 KiB: relocated to address 0, it lies on top of a position-independent binary's code.
unsigned discarded(volatile unsigned *x) {
    TIMES_4(TIMES_4(TIMES_4(TIMES_4(*x = scramble_twice(*x);))))
    return *x;
}

NEVER_INLINE unsigned twin_a(unsigned x) {
    return scramble(x) * 5;
}

NEVER_INLINE unsigned twin_b(unsigned x) {
    return scramble(x) * 5;
}

static NEVER_INLINE unsigned step(unsigned x) {
    return scramble(x) % 11;
}

unsigned other_unit(unsigned rounds) {
    unsigned sum = 0;
    for (unsigned i = 0; i < rounds; i++)
        sum += step(i) + scramble_twice(sum);
    return sum;
}
