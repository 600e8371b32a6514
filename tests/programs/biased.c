// A program whose profile is known: for the report, the page and pprof.

#include <stdio.h>
#include <stdlib.h>

unsigned table[4096];
volatile unsigned rare_events;

static inline __attribute__((always_inline)) unsigned mix(unsigned x) {
    return x * 2654435761U >> 20;
}

__attribute__((noinline)) unsigned look_up(unsigned i) __asm__("_ZN5cache7look_upEj");
unsigned look_up(unsigned i) {
    if (i % 4 == 0) // One in four.
        rare_events++;
    return table[mix(i)]++;
}

__attribute__((noinline)) unsigned seldom(unsigned i) {
    return i * rare_events;
}

int main(int argc, char **argv) {
    unsigned rounds = strtoul(argv[1], NULL, 10), every = strtoul(argv[2], NULL, 10), sum = 0;
    for (unsigned i = 0; i < rounds; i++) {
        sum += look_up(i);
        if (i % every == 0)
            sum += seldom(i);
    }
    printf("%u\n", sum);
    return 0;
}
