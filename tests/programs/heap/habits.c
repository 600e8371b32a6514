// Things that programs do and that a preloaded library must live with. The argument picks one.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static __thread void *volatile escape;

#define CHURN(name)                                                                                \
    __attribute__((noinline)) static void name(long count, size_t size) {                          \
        for (long i = 0; i < count; i++)                                                           \
            free(escape = malloc(size));                                                           \
    }
CHURN(in_thread)
CHURN(in_child)
CHURN(after_exec)
CHURN(small_blocks)
CHURN(large_blocks)

static void *run_thread(void *unused) {
    in_thread(500, 100);
    return NULL;
}

// Forks while other threads allocate.
static int family(const char *self) {
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        pthread_create(&threads[i], NULL, run_thread, NULL);
    int failures = 0;
    for (int i = 0; i < 5; i++) {
        if (fork() == 0) {
            in_child(100, 200);
            closefrom(3);
            execl(self, self, "execed", NULL);
            _exit(1);
        }
        int status;
        failures += wait(&status) < 0 || status != 0;
    }
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
    return failures;
}

// Takes every low descriptor for a file, which must stay empty.
static int descriptors(void) {
    closefrom(3);
    for (int fd = 3; fd < 200; fd++)
        if (open("untouched", O_RDWR | O_CREAT, 0600) != fd)
            return 1;
    small_blocks(1000, 64);
    struct stat status;
    return stat("untouched", &status) != 0 || status.st_size != 0;
}

// Waits for a line, then reports far more than the channel holds, and starts another program.
static int flood(const char *self) {
    puts("ready");
    fflush(stdout);
    if (getchar() == EOF)
        return 1;
    small_blocks(300 * 1000, 64);
    execl(self, self, "execed", "done", NULL);
    return 1;
}

// Keeps its blocks until its input ends.
__attribute__((noinline)) static int held(void) {
    static void *volatile blocks[20];
    for (size_t i = 0; i < sizeof blocks / sizeof *blocks; i++)
        blocks[i] = malloc(1000);
    return getchar() != EOF;
}

// As at the root of a coroutine's stack, the return address leads nowhere.
__attribute__((noinline)) static int rootless(void) {
    void *volatile *return_address = (void **)__builtin_frame_address(0) + 1;
    void *saved = *return_address;
    *return_address = (void *)0x10;
    small_blocks(10, 64);
    *return_address = saved;
    return 0;
}

static int plugin(const char *path) {
    void *library = dlerror() ? NULL : dlopen(path, RTLD_NOW | RTLD_LOCAL);
    int (*run)(void) = library ? dlsym(library, "allocate_in_all_forms") : NULL;
    return run ? run() : 3;
}

int main(int argc, char **argv) {
    const char *habit = argc > 1 ? argv[1] : "";
    if (strcmp(habit, "family") == 0)
        return family(argv[0]);
    if (strcmp(habit, "descriptors") == 0)
        return descriptors();
    if (strcmp(habit, "flood") == 0)
        return flood(argv[0]);
    if (strcmp(habit, "hold") == 0)
        return held();
    if (strcmp(habit, "rootless") == 0)
        return rootless();
    if (strcmp(habit, "plugin") == 0)
        return plugin(argv[2]);
    if (strcmp(habit, "execed") == 0) {
        after_exec(100, 300);
        return argc > 2 && puts(argv[2]) == EOF;
    }
    for (int i = 0; i < 1000; i++) {
        small_blocks(2000, 48);
        large_blocks(10, 20000);
    }
    return 0;
}
