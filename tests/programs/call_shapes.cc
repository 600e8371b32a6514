// Every way to enter and leave a frame. With a number, it runs so many long rounds, in which
// `heavy` does three times the work of `light`. Without one, it runs a short round between two
// breakpoint instructions, for a tracer.
#include <alloca.h>
#include <csetjmp>
#include <csignal>
#include <cstdlib>

#define FUNCTION extern "C" __attribute__((noinline))

// This section is what makes a recorder count calling contexts.
__asm__(".pushsection .pseudo_probe, \"\"; .byte 0; .popsection");

static volatile unsigned sink;
static unsigned length = 3;
static std::jmp_buf way_out;

FUNCTION void spin(unsigned count) {
    for (unsigned i = 0; i < count; i++)
        sink = sink * 3 + 1;
}

FUNCTION void heavy() {
    spin(3 * length);
    sink = 1;
}

FUNCTION void light() {
    spin(length);
    sink = 2;
}

FUNCTION void by_tail_call() {
    sink = 3;
    light();
}

FUNCTION void recurse(unsigned depth) {
    if (depth)
        recurse(depth - 1);
    else
        heavy();
    sink = depth;
}

FUNCTION void with_odd_frame(unsigned size) {
    alignas(64) volatile char aligned[64];
    volatile char *room = static_cast<char *>(alloca(size));
    aligned[0] = room[0] = 1;
    spin(2);
    sink = aligned[0] + room[0];
}

FUNCTION void leave(unsigned depth, bool throws) {
    if (depth)
        leave(depth - 1, throws);
    else if (throws)
        throw 1;
    else if (length)
        std::longjmp(way_out, 1);
    sink = depth;
}

FUNCTION void come_back() {
    if (!setjmp(way_out))
        leave(3, false);
    spin(2);
    try {
        leave(1, true);
    } catch (int) {
        spin(2);
    }
    sink = 4;
}

FUNCTION int compare(const void *a, const void *b) {
    spin(1);
    return *static_cast<const int *>(a) - *static_cast<const int *>(b);
}

FUNCTION void handle(int) {
    light();
    sink = 5;
}

FUNCTION void round_of_calls() {
    int numbers[] = {3, 1, 2};
    recurse(5);
    recurse(0);
    by_tail_call();
    with_odd_frame(100 + sink % 2);
    come_back();
    std::qsort(numbers, 3, sizeof *numbers, compare);
    std::raise(SIGUSR1);
    sink = 6;
}

// NOLINTNEXTLINE(bugprone-exception-escape): `come_back` catches all that is thrown.
int main(int argc, char **argv) {
    std::signal(SIGUSR1, handle);
    if (argc > 1) {
        length = 500000;
        for (long rounds = std::strtol(argv[1], nullptr, 10); rounds > 0; rounds--)
            round_of_calls();
        return 0;
    }
    come_back(); // The first exception costs too many steps.
#ifdef __x86_64__
    __asm__ volatile("int3" ::: "memory");
    round_of_calls();
    __asm__ volatile("int3" ::: "memory");
#endif
    return 0;
}
