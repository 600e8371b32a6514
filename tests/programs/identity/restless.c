// Switches threads as often as a busy server does, and changes when it is told to. The arguments
// are steps, taken in order. Link it with spin.c as a library, and with -rdynamic.
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <unistd.h>

static atomic_bool is_calm;
static int courts[2][2];

static void require(bool is_done, const char *what) {
    if (!is_done) {
        perror(what);
        exit(1);
    }
}

// A stop in its epoll_wait would end the program.
static void *play(void *court) {
    int input = ((int *)court)[0], output = courts[court == courts[0]][1];
    int events = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {EPOLLIN};
    require(epoll_ctl(events, EPOLL_CTL_ADD, input, &event) == 0, "epoll_ctl");
    for (char ball; !is_calm;) {
        require(epoll_wait(events, &event, 1, -1) == 1, "epoll_wait");
        require(read(input, &ball, 1) == 1, "read");
        for (volatile int i = 0; i < 10000; i++) {
        }
        require(write(output, &ball, 1) == 1, "write");
    }
    return NULL;
}

static void start_rally(void) {
    pthread_t thread;
    require(pipe(courts[0]) == 0 && pipe(courts[1]) == 0, "pipe");
    for (int i = 0; i < 2; i++)
        require((errno = pthread_create(&thread, NULL, play, courts[i])) == 0, "pthread_create");
    require(write(courts[0][1], "o", 1) == 1, "write");
}

// Every process of ours ends with its input.
static void await_byte(void) {
    char byte;
    if (read(STDIN_FILENO, &byte, 1) != 1)
        exit(0);
}

static void *end_with_input(void *unused) {
    for (;;)
        await_byte();
    return NULL;
}

static void spin_in(void *library, const char *function) {
    void (*spin)(long) = (void (*)(long))dlsym(library, function);
    pthread_t thread;
    require(spin && pthread_create(&thread, NULL, end_with_input, NULL) == 0, function);
    for (;;)
        spin(100);
}

// Returns in a grandchild that has lost its parent. The first process only waits for its end.
static void become_orphan(void) {
    int alive[2];
    require(pipe(alive) == 0, "pipe");
    if (fork()) {
        close(alive[1]);
        exit((int)read(alive[0], &(char){0}, 1));
    }
    if (fork())
        _exit(0);
}

int main(int argc, char **argv) {
    void *library = dlopen(NULL, RTLD_NOW);
    for (int i = 1; i < argc; i++) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        if (strcmp(argv[i], "rally") == 0) {
            start_rally();
        } else if (strcmp(argv[i], "calm") == 0) {
            is_calm = true;
        } else if (strcmp(argv[i], "await") == 0) {
            require(write(STDOUT_FILENO, "\n", 1) == 1, "write");
            await_byte();
        } else if (strcmp(argv[i], "open") == 0) {
            require((library = dlopen(argv[++i], RTLD_NOW)), "dlopen");
        } else if (strcmp(argv[i], "exec") == 0) {
            require(execv(argv[i + 1], argv + i + 1) == 0, "execv");
        } else if (strcmp(argv[i], "child") == 0 && fork()) {
            end_with_input(NULL);
        } else if (strcmp(argv[i], "orphan") == 0) {
            become_orphan();
        } else if (strcmp(argv[i], "spin") == 0) {
            spin_in(library, argv[++i]);
        }
    }
    return 0;
}
