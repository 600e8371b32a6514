// The symbolizer's test program in C++: methods defined outside their class, lambdas, a local
// class and a template. It is linked with shapes.cpp and other.c.

#include "shapes.h"

#include <stdio.h>
#include <stdlib.h>

namespace {

NEVER_INLINE unsigned with_local_class(unsigned x) {
    struct Local {
        NEVER_INLINE static unsigned twist(unsigned y) {
            return scramble_twice(y) + 1;
        }
    };
    auto outlined = [x](unsigned y) NEVER_INLINE { return scramble(x + y); };
    auto inlined = [x](unsigned y) { return scramble(x * y); };
    return Local::twist(x) + outlined(x >> 2) + inlined(x >> 3);
}

} // namespace

int main(int argc, char **argv) {
    unsigned rounds = argc > 1 ? strtoul(argv[1], nullptr, 10) : 100, sum = 0;
    shapes::Counter counter(rounds);
    for (unsigned i = 0; i < rounds; i++)
        sum += i % 3 ? counter.advance(i) : with_local_class(counter.peek()) + twin_a(i);
    printf("%u\n", sum + shapes::fold(rounds) + other_unit(rounds) + twin_b(sum));
    return 0;
}
