// One of each thing that a sample profile tells a compiler: the hot side of a branch, the counts of
// an inlined callee, and the usual target of an indirect call. Tests find lines by their comments.
//
//     sample_shapes ROUNDS [mirror]
//
// `mirror` swaps the hot and the cold side, and the usual and the rare target.
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

volatile unsigned sink;

APART void left(unsigned value) {
    sink += value;
}

APART void right(unsigned value) {
    sink ^= value;
}

APART void choose(unsigned value, int goes_left) {
    if (goes_left)
        left(value); // left side
    else
        right(value); // right side
    sink++;
}

static inline void inlined(unsigned value, int is_set) {
    if (is_set)
        left(value + 7); // inlined side
    sink--;
}

APART void host(unsigned value, int is_set) {
    inlined(value, is_set);
    sink += 3;
}

unsigned twice(unsigned value) {
    return value * 2;
}

unsigned squared(unsigned value) {
    return value * value;
}

APART void dispatch(unsigned (*operation)(unsigned), unsigned value) {
    unsigned result = operation(value); // indirect call
    sink = result;
}

APART void never_called(void) {
    puts("too many arguments");
}

int main(int argc, char **argv) {
    static unsigned (*volatile operations[])(unsigned) = {squared, twice};
    unsigned rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 0;
    if (argc > 3)
        never_called();
    for (unsigned i = 0; i < rounds; i++) {
        int is_usual = (i % 20 != 0) != (argc > 2);
        choose(i, is_usual);
        host(i, is_usual);
        dispatch(operations[is_usual], i);
    }
    printf("%u\n", sink);
    return 0;
}
