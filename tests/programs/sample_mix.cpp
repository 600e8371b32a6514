// Code that is hard to count: nested inlining, unrolled and vectorized loops, a jump table, virtual
// and tail calls, recursion, a cold part, and a static initializer. Compiled with -DSECOND it is a
// second unit, with a static function of the same name as one in the first.
#include <stdio.h>
#include <stdlib.h>

#define APART __attribute__((noinline))

int other_unit(int value);

#ifdef SECOND
APART static int twin(int value) {
    int sum = 0;

    for (int i = 0; i < value; i++)
        sum += i % 3 ? rand() & 1 : 2;
    return sum;
}

int other_unit(int value) {
    return twin(value) + 1;
}
#else
APART static int twin(int value) {
    return value > 5 ? value / 7 : abs(rand() % 2);
}

struct Shape {
    APART Shape(int initial) : size(initial) {
    }
    virtual int area() const {
        return size;
    }
    int size;
};

struct Square : Shape {
    using Shape::Shape;
    int area() const override {
        return size * size;
    }
};

template <typename T> static inline T larger(T a, T b) {
    return a > b ? a : b;
}

static inline int clamp(int value) {
    return larger(value, 0) + larger(-value, 3);
}

static int table[256];
static const int seed = rand() % 2 + 3;

APART int total(int count) {
    int sum = 0;
#pragma clang loop vectorize(enable)
    for (int i = 0; i < count; i++)
        sum += clamp(table[i]);
#pragma GCC unroll 4
    for (int i = 0; i < count; i++)
        table[i] = table[i] / seed + sum;
    return sum;
}

APART static int step(int operation, int value) {
    switch (operation % 7) {
    case 0:
        return twin(value);
    case 1:
        return value * 3;
    case 2:
        return total(value & 63);
    case 3:
        return value < 0 ? puts("negative") : 9;
    case 4:
        return operation > 4 ? step(operation - 4, value) / 3 : 0;
    case 5:
        if (value > 1000000)
            abort();
        return clamp(value);
    default:
        return 1;
    }
}

int main(int argc, char **argv) {
    Shape plain(argc);
    Square square(argc + 1);
    const Shape *volatile shapes[] = {&square, &square, &plain};
    auto both = [&](int i) { return shapes[i % 3]->area() + step(i, i * 3); };
    unsigned sum = argc > 1 ? other_unit(40) : 0;
    for (int i = 0; i < 60; i++)
        sum += both(i);
    printf("%u\n", sum);
}
#endif
