// Five stages that run equally often, in the shapes that programs have. Each has a function of its
// own, so a true profile gives each a fifth.
//
//     stages SHAPE ROUNDS [STEPS]
//     stages pool ROUNDS STEPS THREADS    any number of threads run 2,000 rounds a second together
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { LARGE_WORDS = 1 << 25 };

static volatile uint64_t sink;
static long steps = 300, pool_size = 2000;
static uint64_t small[64], *large;

// Each step depends on the one before, so a miss in the cache is waited for.
#define STAGE(name)                                                                                \
    __attribute__((noipa)) static void name(const uint64_t *table, uint64_t mask) {                \
        uint64_t state = sink;                                                                     \
        for (long i = steps; i > 0; i--)                                                           \
            state = state * 6364136223846793005 + 1 + table[state >> 32 & mask];                   \
        sink = state;                                                                              \
    }
STAGE(stage_1)
STAGE(stage_2)
STAGE(stage_3)
STAGE(stage_4)
STAGE(stage_5)

static void run_stages(void) {
    stage_1(small, 63);
    stage_2(small, 63);
    stage_3(large ?: small, large ? LARGE_WORDS - 1 : 63);
    stage_4(small, 63);
    stage_5(small, 63);
}

static void make_call(char **argv) {
    syscall(SYS_getppid);
}

static void read_clock(char **argv) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    sink += now.tv_nsec;
}

static void take_nap(char **argv) {
    usleep(300);
}

static void allocate_large(char **argv) {
    if (!large)
        large = mmap(NULL, LARGE_WORDS * sizeof *large, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

// As a JIT compiler does, it writes a function anew and calls it: mov $VALUE, %eax; ret.
static void generate_code(char **argv) {
    static uint8_t *code;
    if (!code)
        code =
            mmap(NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, (uint8_t[]){0xb8, sink, 0, 0, 0, 0xc3}, 6);
    sink += ((int (*)(void))code)();
}

static void *work_now_and_then(void *rounds) {
    for (long i = 0; i < *(long *)rounds; i++) {
        usleep(random() % (1000 * pool_size));
        run_stages();
    }
    return NULL;
}

static void *work_without_rest(void *rounds) {
    for (long i = 0; i < *(long *)rounds; i++)
        run_stages();
    return NULL;
}

static int run_threads(size_t count, void *(*work)(void *), long rounds) {
    pthread_t *threads = calloc(count, sizeof *threads);
    pthread_attr_t small_stack;
    pthread_attr_init(&small_stack);
    pthread_attr_setstacksize(&small_stack, 1 << 17);
    for (size_t i = 0; i < count; i++)
        if (pthread_create(&threads[i], &small_stack, work, &rounds))
            abort();
    puts("ready");
    fflush(stdout);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
    return 0;
}

// The stages run in a process of their own, from its start to its exit.
static void run_child(char **argv) {
    pid_t child = fork();
    if (!child) {
        execl(argv[0], argv[0], "call", "1", argv[3], NULL);
        _exit(127);
    }
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv) {
    static const struct {
        const char *name;
        void (*between)(char **argv);
    } shapes[] = {{"call", make_call},       {"clock", read_clock},        {"sleep", take_nap},
                  {"cache", allocate_large}, {"generated", generate_code}, {"process", run_child}};
    if (argc > 3)
        steps = strtol(argv[3], NULL, 10);
    if (argc > 4)
        pool_size = strtol(argv[4], NULL, 10);
    if (argc > 2 && strcmp(argv[1], "pool") == 0)
        return run_threads(pool_size, work_now_and_then, strtol(argv[2], NULL, 10));
    if (argc > 2 && strcmp(argv[1], "busy") == 0)
        return run_threads(sysconf(_SC_NPROCESSORS_ONLN), work_without_rest,
                           strtol(argv[2], NULL, 10));
    for (size_t i = 0; argc > 2 && i < sizeof shapes / sizeof *shapes; i++) {
        if (strcmp(argv[1], shapes[i].name) != 0)
            continue;
        for (long rounds = strtol(argv[2], NULL, 10); rounds > 0; rounds--) {
            if (shapes[i].between != run_child)
                run_stages();
            shapes[i].between(argv);
        }
        return 0;
    }
    fputs("usage: stages call|clock|sleep|cache|generated|process|pool|busy ROUNDS [STEPS]\n",
          stderr);
    return 2;
}
