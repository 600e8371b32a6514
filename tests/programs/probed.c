// Calls whose counts depend on their context: direct, indirect, inlined, recursive and tail calls.
#include <stdio.h>
#include <stdlib.h>

#ifndef OUT_OF_LINE
#define OUT_OF_LINE __attribute__((noinline))
#endif

static volatile long sink;

static long mix(long x) {
    for (int i = 0; i < (x & 3); i++)
        sink += i;
    return x * 31 + 7;
}

// Its two callers each take one side.
OUT_OF_LINE long operate(long x, int adds) {
    if (adds) {
        sink += x;
        sink += 2;
    } else {
        sink -= x;
        sink ^= 5;
        sink *= 3;
    }
    return mix(x);
}

OUT_OF_LINE long add(long x) {
    return operate(x, 1) + 1;
}

OUT_OF_LINE long subtract(long x) {
    sink++;
    return operate(x, 0); // A tail call.
}

OUT_OF_LINE long odd(long n);

OUT_OF_LINE long even(long n) {
    long below = n ? odd(n - 1) : add(n);
    sink += below;
    return below;
}

OUT_OF_LINE long odd(long n) {
    long below = n ? even(n - 1) : mix(sink);
    sink -= below;
    return below;
}

OUT_OF_LINE long rarely(long x) {
    return subtract(x) + mix(x + 1);
}

// Clang merges the two calls, which then have no probe, before it inlines them.
OUT_OF_LINE long either(long x) {
    if (x & 4)
        return mix(x + sink);
    sink += 3;
    return mix(x);
}

static long (*volatile const steps[])(long) = {add, subtract, add};

int main(int argc, char **argv) {
    long sum = 0;
    for (long i = 0, rounds = argc > 1 ? strtol(argv[1], NULL, 10) : 0; i < rounds; i++) {
        sum += add(i) + subtract(i) + either(i);
        sum ^= steps[i % 3](i) + even(i % 7);
        if (i % 97 == 50)
            sum += rarely(i);
        sum %= 1000003;
        sink = i;
    }
    printf("%ld\n", sum);
    return 0;
}
