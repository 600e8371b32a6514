// Has branches, an indirect call, a virtual call and a copy of varying size to instrument.
#include <stdlib.h>
#include <string.h>

struct Shape {
    virtual int sides() const = 0;
};
struct Triangle : Shape {
    int sides() const override {
        return 3;
    }
};
struct Square : Shape {
    int sides() const override {
        return 4;
    }
};

static int twice(int x) {
    return 2 * x;
}

static int half(int x) {
    return x / 2;
}

Triangle triangle;
Square square;
Shape *shapes[] = {&triangle, &square};
int (*steps[])(int) = {twice, half};
char source[64], target[64];

int main(int argc, char **argv) {
    long rounds = strtol(argv[1], nullptr, 10), skew = strtol(argv[2], nullptr, 10), sum = 0;
    for (int i = 0; i < rounds; i++) {
        bool rare = i % skew == 0;
        sum += steps[rare](i) + shapes[rare]->sides();
        if (rare || i % 5 == 0)
            memcpy(target, source, i % 9);
    }
    return sum == 0;
}
