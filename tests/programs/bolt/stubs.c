// Calls through each kind of stub: to a library, to a library's indirect function, and to the
// program's own indirect functions.
#include <stdlib.h>
#include <string.h>

char text[] = "some words";
int (*volatile taken)(int);

static int add_one(int x) {
    return x + 1;
}

static int add_two(int x) {
    return x + 2;
}

static void *choose_one(void) {
    return add_one;
}

static void *choose_two(void) {
    return add_two;
}

int exported(int x) __attribute__((ifunc("choose_one")));
static int local(int x) __attribute__((ifunc("choose_two")));

int main(void) {
    taken = abs; // With its address taken, a function's stub is in .plt.got.
    int sum = 1;
    for (int i = 0; i < 100; i++)
        sum = abs(local(exported(sum + (int)strlen(text + (sum & 3))))) % 1000;
    return sum < 0;
}
