// Statements that GCC copies, hoists or removes. A comment says how often a line runs, which is
// what its profile must say, whatever became of the line's instructions.
#include <stdio.h>

#define APART __attribute__((noipa))

volatile int sink;

APART void unrolled(int count) {
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        sink = i; // 103 times
}

APART void hoisted(int count, int factor) {
    for (int i = 0; i < count; i++) {
        int square = factor * factor; // 50 times
        sink = square;
    }
}

APART void threaded(int value) {
    int is_odd = 0;
    if (value & 1) {
        sink = 1;
        is_odd = 1; // 10 times
    }
    sink += value; // 20 times
    if (is_odd)
        sink = 2; // 10 times
}

int main(void) {
    unrolled(103);
    hoisted(50, 3);
    for (int i = 0; i < 20; i++)
        threaded(i);
    printf("%d\n", sink);
    return 0;
}
