// Programs that never call `never`, although a trace made from wrong state would.
//
//     never memory|calls|rounding|flushing|denormal
// It runs until it is ended.
#include <fenv.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

__attribute__((noipa)) void never(void) {
    for (volatile int i = 0; i < 100; i++)
        ;
    abort();
}

// Each page holds the number of the round, which a register has too. Registers of one moment and a
// page of a later one disagree.
__attribute__((noipa)) static void keep_memory_in_step(size_t pages, int makes_calls) {
    static volatile struct {
        long round;
        char rest[4088];
    } memory[3000];
    for (long round = 0;; round++) {
        for (size_t i = 0; i < pages; i++) {
            if (memory[i].round != round)
                never();
            memory[i].round = round + 1;
        }
        if (makes_calls)
            usleep(round % 16 == 0);
    }
}

static volatile double one = 1, three = 3, tiny = 1e-300, large = 1e10;

__attribute__((noipa)) static void round_upward(void) {
    double nearest = one / three;
    fesetround(FE_UPWARD);
    for (;;)
        if (one / three == nearest)
            never();
}

static void flush_to_zero(void) {
#ifdef __aarch64__
    __asm__ volatile("msr fpcr, %0" : : "r"(1L << 24));
#else
    __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8000);
#endif
}

__attribute__((noipa)) static void keep_tiny_numbers(int flushes) {
    if (flushes)
        flush_to_zero();
    for (;;)
        if ((tiny / large == 0) != flushes)
            never();
}

int main(int argc, char **argv) {
    const char *way = argc == 2 ? argv[1] : "";
    puts("ready");
    fflush(stdout);
    if (strcmp(way, "memory") == 0)
        keep_memory_in_step(3000, 0);
    if (strcmp(way, "calls") == 0)
        keep_memory_in_step(20, 1);
    if (strcmp(way, "rounding") == 0)
        round_upward();
    if (strcmp(way, "flushing") == 0 || strcmp(way, "denormal") == 0)
        keep_tiny_numbers(*way == 'f');
    return 2;
}
