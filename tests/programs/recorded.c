// A program to record. Each of its ways spins in a function that is named for it.
//
//     recorded spin MILLISECONDS
//     recorded family MILLISECONDS LIBRARY    a thread, a fork, an exec and a dlopen
//     recorded serve MILLISECONDS             a thread and a child that wait for a line of input,
//                                             then new ones; it ends with its input
//     recorded threads MILLISECONDS COUNT     so many threads, each spinning that long
//     recorded processes MILLISECONDS COUNT   so many at once
//     recorded churn SECONDS                  short processes, one after another
#include "recorded_spin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

SPINNER(in_main)
SPINNER(in_thread)
SPINNER(in_child)
SPINNER(in_exec)
SPINNER(in_old_thread)
SPINNER(in_old_child)

static long span;
static int gate[2];

static void *run_thread(void *unused) {
    in_thread(span);
    return unused;
}

static void pass_gate(void) {
    char byte;
    if (read(gate[0], &byte, 1) != 1)
        _exit(1);
}

static void *run_old_thread(void *unused) {
    pass_gate();
    in_old_thread(span);
    return unused;
}

static void wait_for_children(void) {
    while (wait(NULL) > 0)
        continue;
}

static void start_thread_and_child(void) {
    if (fork() == 0) {
        in_child(span);
        _exit(0);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    pthread_join(thread, NULL);
}

static void family(char **argv) {
    in_main(span);
    start_thread_and_child();
    if (fork() == 0)
        _exit(execl(argv[0], argv[0], "exec", argv[2], NULL));
    void (*in_library)(long) = (void (*)(long))dlsym(dlopen(argv[3], RTLD_NOW), "in_library");
    in_library(span);
    wait_for_children();
}

static void say(const char *line) {
    puts(line);
    fflush(stdout);
}

static void serve(void) {
    if (pipe(gate) != 0)
        _exit(1);
    if (fork() == 0) {
        close(gate[1]);
        pass_gate();
        in_old_child(span);
        _exit(0);
    }
    pthread_t thread;
    pthread_create(&thread, NULL, run_old_thread, NULL);
    say("ready");
    if (getchar() == EOF || write(gate[1], "go", 2) != 2)
        _exit(1);
    start_thread_and_child();
    pthread_join(thread, NULL);
    wait_for_children();
    say("done");
    while (getchar() != EOF)
        in_main(span);
}

static void many_threads(long count) {
    pthread_t *threads = calloc(count, sizeof *threads);
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, run_thread, NULL);
    for (long i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    free(threads);
}

static void many_processes(char **argv, long count) {
    for (long i = 0; i < count; i++)
        if (fork() == 0)
            _exit(execl(argv[0], argv[0], "exec", argv[2], NULL));
    wait_for_children();
}

static void churn(char **argv) {
    long count = 0;
    for (time_t end = time(NULL) + span; time(NULL) < end; count++) {
        if (fork() == 0)
            _exit(execl(argv[0], argv[0], "exec", count % 8 ? "0" : "2", NULL));
        wait_for_children();
    }
    printf("%ld\n", count);
}

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    span = strtol(argv[2], NULL, 10);
    if (strcmp(argv[1], "spin") == 0)
        in_main(span);
    else if (strcmp(argv[1], "exec") == 0)
        in_exec(span);
    else if (strcmp(argv[1], "family") == 0)
        family(argv);
    else if (strcmp(argv[1], "serve") == 0)
        serve();
    else if (strcmp(argv[1], "threads") == 0)
        many_threads(strtol(argv[3], NULL, 10));
    else if (strcmp(argv[1], "processes") == 0)
        many_processes(argv, strtol(argv[3], NULL, 10));
    else
        churn(argv);
    return 0;
}
