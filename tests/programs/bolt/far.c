// Jump tables with entries of each width, and calls that are too far for AArch64's bl if the
// section .far is linked 256 MiB away.
#include <stdio.h>

volatile int sink;

__attribute__((noinline, section(".far"))) int distant(int value) {
    return value % 3 ? sink : value;
}

#define TIMES_8(code) code code code code code code code code
#define TABLE(name, padding)                                                                       \
    __attribute__((noinline)) void name(int value) {                                               \
        switch (value) {                                                                           \
        case 0:                                                                                    \
            sink = distant(sink);                                                                  \
            break;                                                                                 \
        case 1:                                                                                    \
            sink *= 5;                                                                             \
            padding;                                                                               \
            __attribute__((fallthrough));                                                          \
        case 2:                                                                                    \
            sink ^= 9;                                                                             \
            break;                                                                                 \
        case 3:                                                                                    \
            sink += 2;                                                                             \
            padding;                                                                               \
            break;                                                                                 \
        case 4:                                                                                    \
            sink = distant(value) + 1;                                                             \
            break;                                                                                 \
        case 5:                                                                                    \
            sink >>= 1;                                                                            \
        }                                                                                          \
    }
TABLE(bytes, )
TABLE(halves, TIMES_8(TIMES_8(TIMES_8(sink = sink + 1;))))

int main(void) {
    for (int i = 0; i < 70; i++) {
        bytes(i % 7);
        halves(i % 7);
    }
    printf("%d\n", sink);
}
