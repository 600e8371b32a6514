// A small interpreter, which the tests of `check` edit after they have recorded it.
#include <stdlib.h>

static volatile unsigned sink;

__attribute__((noinline)) unsigned scramble(unsigned x) {
    if (x & 64)
        sink = x;

    return x * 2654435761u + 12345;
}

static inline unsigned fold(unsigned x) {
    sink += x;
    return x ^ x >> 13;
}

__attribute__((noinline)) unsigned interpret(long steps) {
    unsigned state = 1;
    for (long i = 0; i < steps; i++) {
        state = scramble(state + i) >> 3;
        switch (state % 4) {
        case 0:
            sink += 3;
            state += sink;
            break;
        case 1:
            state = fold(state);
            break;

        default:
            if (state & 16)
                sink ^= state;
            state -= sink;
        }
        sink = state + 1;
    }

    sink = state;
    return state;
}

int main(int argc, char **argv) {
    return interpret(strtol(argv[1], NULL, 10)) == 0;
}
