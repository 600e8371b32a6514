// The compiler expects the wrong arm of each test, so a good layout saves taken branches. Built
// twice, with and without -DSECOND, it has two static functions of one name.
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))
#define SELDOM(condition) __builtin_expect(condition, 0)

extern volatile int sink;
int second(int n);

#ifdef SECOND
volatile int sink;

static APART int step(int n) {
    if (n < 0)
        return printf("negative: %d\n", n);
    return sink;
}

int second(int n) {
    return step(n) + 1;
}
#else
static APART int step(int n) {
    if (SELDOM(n % 16 != 0))
        sink += n;
    if (!SELDOM(n != -1))
        puts("never");
    if (SELDOM(n % 8 != 0))
        sink ^= n;
    return sink;
}

APART int down(int n) {
    if (n)
        sink += down(n - 1);
    return sink;
}

int main(int argc, char **argv) {
    int total = 0;
    for (int i = 0; i < strtol(argv[1], NULL, 10); i++)
        total ^= step(i) ^ second(i) ^ down(2);
    printf("%d\n", total);
    return 0;
}
#endif
