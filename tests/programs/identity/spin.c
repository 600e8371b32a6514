// Spends CPU time in a function named by -DHOT, so that a profile shows which build ran. Also
// builds as a library, with -DLIBRARY.
#include <time.h>

// Builds must differ in their code too, or they would share a build id.
#define QUOTED(name) #name
#define LETTER(name) QUOTED(name)[4]

__attribute__((noinline)) void HOT(long milliseconds) {
    clock_t end = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);
    while (clock() < end)
        for (volatile int i = 0; i < 200000 + LETTER(HOT); i++) {
        }
}

#ifndef LIBRARY
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void require(int is_done, const char *what) {
    if (!is_done) {
        perror(what);
        exit(1);
    }
}

// Copies the pages around the hot function to anonymous memory, and moves that over them.
static void move_text(void) {
    size_t size = 2 << 20;
    char *start = (char *)HOT - (uintptr_t)HOT % size;
    char *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(copy, start, size);
    require(mprotect(copy, size, PROT_READ | PROT_EXEC) == 0, "mprotect");
    require(mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == start, "mremap");
    // As loaders that map first and fill later do, let the kernel report the new memory.
    require(mprotect(start, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0, "mprotect");
}

static void run_from_memfd(char **argv) {
    FILE *self = fopen("/proc/self/exe", "rb");
    int copy = memfd_create("app", MFD_CLOEXEC);
    while (sendfile(copy, fileno(self), NULL, 1 << 20) > 0) {
    }
    require(fexecve(copy, argv, environ) == 0, "fexecve");
}

static void run_library(const char *path, const char *function) {
    void *library = dlopen(path, RTLD_NOW);
    require(library != NULL, path);
    void (*spin)(long) = (void (*)(long))dlsym(library, function);
    printf("%p\n", (void *)spin);
    spin(150);
    dlclose(library);
}

#ifdef FAR_SEGMENT
__attribute__((noinline, section(".far"))) static void hot_far(void) {
    for (volatile int i = 0; i < 100000000; i++) {
    }
}
#endif

// The arguments are steps, taken in order.
int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "spin") == 0) {
            HOT(150);
        } else if (strcmp(argv[i], "rename") == 0) {
            prctl(PR_SET_NAME, "a \"b\"\n\xc3\xa9");
        } else if (strcmp(argv[i], "delete") == 0) {
            require(unlink(argv[0]) == 0, argv[0]);
        } else if (strcmp(argv[i], "replace") == 0) {
            require(rename(argv[++i], argv[0]) == 0, argv[0]);
        } else if (strcmp(argv[i], "memfd") == 0) {
            run_from_memfd(argv + i);
        } else if (strcmp(argv[i], "move") == 0) {
            move_text();
        } else if (strcmp(argv[i], "ready") == 0) {
            puts("ready");
            fflush(stdout);
        } else if (strcmp(argv[i], "library") == 0) {
            run_library(argv[i + 1], argv[i + 2]);
            i += 2;
        }
    }
#ifdef FAR_SEGMENT
    hot_far();
#endif
    return 0;
}
#endif
