// Prints the nanoseconds of CPU time that one allocation and its release take, at best of several
// rounds: pairs malloc|new SIZE LIVE_BLOCKS.
#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>

static void *volatile escape;

static double cpu_nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return static_cast<double>(now.tv_sec) * 1e9 + static_cast<double>(now.tv_nsec);
}

int main(int argc, char **argv) {
    if (argc != 4)
        return 2;
    bool uses_new = strcmp(argv[1], "new") == 0;
    size_t size = strtol(argv[2], nullptr, 10);
    for (long live = strtol(argv[3], nullptr, 10); live > 0; live--)
        escape = malloc(256);

    // Many addresses in turn, so that no one entry of a table can stay in the cache.
    constexpr int window = 1024, pairs = 1 << 20;
    static void *blocks[window];
    double best = 1e9;
    for (int round = 0; round < 7; round++) {
        double start = cpu_nanoseconds();
        for (int i = 0; i < pairs; i++) {
            void *&block = blocks[i % window];
            if (uses_new) {
                operator delete(block);
                escape = block = operator new(size);
            } else {
                free(block);
                escape = block = malloc(size);
            }
        }
        best = std::min(best, (cpu_nanoseconds() - start) / pairs);
    }
    printf("%.2f\n", best);
}
