// Heap blocks and variables of which some are read all the time and some never. It runs for as many
// milliseconds of CPU time as its argument says. Built with -DPRINT_HINTS, it has an allocator that
// takes hints, and prints each block's size and hint.
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <utility>

#ifdef PRINT_HINTS
enum class __hot_cold_t : uint8_t {};

// Calls to it appear only during the link, which must not drop it before.
__attribute__((used)) void *operator new[](size_t size, __hot_cold_t hint) {
    printf("%zu %d\n", size, static_cast<int>(hint));
    return operator new[](size);
}
#endif

constexpr size_t idle_size = size_t{1} << 30, busy_size = 1 << 16;

long busy_variable[8] = {1};
long idle_variable[8] = {1};
char *volatile blocks[5];

// More variables than a recording keeps addresses for one instruction, which reads them all.
template <size_t> long member;

template <size_t... numbers> long read_member(size_t i, std::index_sequence<numbers...>) {
    static volatile long *const members[] = {&member<numbers>...};
    return *members[i % sizeof...(numbers)];
}

__attribute__((noinline)) char *wrapper(size_t size) {
    char *block = new char[size];
    block[0] = 1;
    return block;
}

__attribute__((noinline)) void idle_site() {
    blocks[0] = new char[idle_size];
}

__attribute__((noinline)) void busy_site() {
    blocks[1] = new char[busy_size]();
}

__attribute__((noinline)) void idle_caller() {
    blocks[2] = wrapper(idle_size + 1);
}

// As large as the idle ones, so that only its accesses tell it from them.
__attribute__((noinline)) void busy_caller() {
    blocks[3] = wrapper(idle_size + 2);
}

// Idle too, but too small for a short run to show it.
__attribute__((noinline)) void tiny_site() {
    blocks[4] = new char[busy_size + 1];
}

int main(int argc, char **argv) {
    idle_site();
    busy_site();
    idle_caller();
    busy_caller();
    tiny_site();
    clock_t end = strtol(argv[1], nullptr, 10) * (CLOCKS_PER_SEC / 1000);
    volatile char *direct = blocks[1], *wrapped = blocks[3];
    volatile long *variable = argc > 2 ? idle_variable : busy_variable;
    while (clock() < end)
        for (size_t i = 0; i < 1000000; i++)
            wrapped[i % busy_size] =
                static_cast<char>(direct[i % busy_size] + variable[i % 8] +
                                  read_member(i, std::make_index_sequence<100>()));
    return 0;
}
