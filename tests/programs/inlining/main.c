// The symbolizer's test program in C. With other.c it has nested inlining, statics of one name,
// identical functions, a cold part, and a large function that the linker can discard.

#include "shared.h"

#include <stdio.h>
#include <stdlib.h>

static NEVER_INLINE unsigned step(unsigned x) {
    return scramble_twice(x) >> 1;
}

static NEVER_INLINE __attribute__((cold)) void complain(unsigned sum) {
    printf("unlucky: %u\n", sum);
}

int main(int argc, char **argv) {
    unsigned rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 100, sum = 0;
    for (unsigned i = 0; i < rounds; i++) {
        sum += i % 3 ? step(i) : twin_a(i) + twin_b(sum);
        if (sum == 13) {
            complain(scramble(sum + i));
            return 1;
        }
    }
    printf("%u\n", sum + other_unit(rounds));
    return 0;
}
