// Each function reads one kind of memory. It runs for as many milliseconds of CPU time as its
// argument says.
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <time.h>

// Few reads at a time, so that even a short trace passes through every function.
enum { WORDS = 16, WIDE_WORDS = 1 << 20, READS = 13 };

long in_data[WORDS] = {1};
long in_bss[WORDS];
const long in_rodata[WORDS] = {2};
long wide_table[WIDE_WORDS];

static unsigned long position;

#define READER(name, words)                                                                        \
    __attribute__((noinline)) static void name(const volatile long *memory, unsigned long at) {    \
        for (int i = 0; i < READS; i++, at += 4099)                                                \
            (void)memory[at % (words)];                                                            \
    }
READER(read_data, WORDS)
READER(read_bss, WORDS)
READER(read_rodata, WORDS)
READER(read_wide, WIDE_WORDS)
READER(read_heap, WORDS)
READER(read_large_heap, WIDE_WORDS)
READER(read_stack, WORDS)
READER(read_file, WORDS)

int main(int argc, char **argv) {
    long on_stack[WORDS] = {0};
    long *small = calloc(WORDS, sizeof *small), *large = calloc(WIDE_WORDS, sizeof *large);
    long *file = mmap(NULL, sizeof on_stack, PROT_READ, MAP_SHARED, open(argv[0], O_RDONLY), 0);
    if (argc != 2 || !small || !large || file == MAP_FAILED)
        abort();
    for (clock_t end = strtol(argv[1], NULL, 10) * (CLOCKS_PER_SEC / 1000); clock() < end;) {
        for (int round = 0; round < 8000; round++, position += 1234567) {
            read_data(in_data, position);
            read_bss(in_bss, position);
            read_rodata(in_rodata, position);
            read_wide(wide_table, position);
            read_heap(small, position);
            read_large_heap(large, position);
            read_stack(on_stack, position);
            read_file(file, position);
        }
    }
    free(small);
    free(large);
    return 0;
}
