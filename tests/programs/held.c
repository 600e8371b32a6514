// Programs that would notice being held badly. Usage: held SCENARIO SECONDS
// Each prints what it saw, and exits with 1 if that was anything a program left alone never sees.
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double seconds, deadline;
static char **arguments;
static atomic_int interrupted, cut_short, wrong;

static double clock_seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static bool has_time(void) {
    return clock_seconds(CLOCK_MONOTONIC) < deadline;
}

// About 2 ns a step. Its branches are taken, and its result needs the registers intact.
static inline __attribute__((always_inline)) uint64_t mix(uint64_t state, long steps) {
    for (long i = 0; i < steps; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        if (i % 3 == 0)
            __asm__ volatile("" : "=r"(state) : "0"(state ^ 5));
    }
    return state;
}

#define WORKER(name)                                                                               \
    static __attribute__((noinline)) void name(long steps) {                                       \
        volatile uint64_t seed = __LINE__;                                                         \
        wrong += mix(seed, steps / 2) != mix(seed, steps / 2);                                     \
    }
WORKER(work)
WORKER(heavy_work)
WORKER(light_work)
WORKER(child_work)

static void work_for(void (*worker)(long), double cpu_seconds) {
    double end = clock_seconds(CLOCK_THREAD_CPUTIME_ID) + cpu_seconds;
    while (clock_seconds(CLOCK_THREAD_CPUTIME_ID) < end)
        worker(cpu_seconds < 0.1 ? 100000 : 2000000);
}

static pthread_t start(void *(*function)(void *)) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, function, NULL))
        abort();
    return thread;
}

static void expect_exit(pid_t child, int expected) {
    int status;
    wrong += waitpid(child, &status, 0) != child || !WIFEXITED(status) ||
             WEXITSTATUS(status) != expected;
}

static void spin(void) {
    work_for(work, seconds);
}

// Works until its input ends, and answers each byte to show that it still runs.
static void echo(void) {
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    for (char byte;; work(500000))
        if (poll(&(struct pollfd){0, POLLIN, 0}, 1, 0) > 0 &&
            (read(0, &byte, 1) != 1 || write(1, &byte, 1) != 1))
            return;
}

static int pipe_ends[2];
static char block[256 << 10];

static void *drain_pipe(void *unused) {
    static char buffer[32 << 10];
    for (ssize_t size; (size = read(pipe_ends[0], buffer, sizeof buffer)); work(2000))
        interrupted += size < 0;
    return NULL;
}

static void *wait_in_calls(void *unused) {
    int events = epoll_create1(0);
    sigset_t all;
    sigfillset(&all);
    for (struct timespec moment = {0, 20000}; has_time();) {
        work(random() % 100000);
        interrupted +=
            epoll_pwait2(events, &(struct epoll_event){0}, 1, &moment, NULL) < 0 && errno == EINTR;
        work(random() % 10000);
        if (sigtimedwait(&all, NULL, &moment) >= 0)
            wrong++; // A stray signal.
        else
            interrupted += errno == EINTR;
    }
    return NULL;
}

// Every signal is blocked, and short bursts of work lie between calls that any stop would break.
static void waits(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    wait_in_calls(NULL);
}

static void calls(void) {
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (pipe(pipe_ends))
        abort();
    pthread_t reader = start(drain_pipe), waiter = start(wait_in_calls);
    for (; has_time(); work(random() % 50000))
        cut_short += write(pipe_ends[1], block, sizeof block) != sizeof block;
    close(pipe_ends[1]);
    pthread_join(reader, NULL);
    pthread_join(waiter, NULL);
}

static volatile sig_atomic_t next_value, is_last;

static void take_signal(int number, siginfo_t *info, void *context) {
    wrong += info->si_code != SI_QUEUE || abs(info->si_value.sival_int) != ++next_value;
    is_last = info->si_value.sival_int < 0;
}

// Numbered signals must each arrive once, in order, and no other may.
static void signals(void) {
    struct sigaction action = {.sa_sigaction = take_signal, .sa_flags = SA_SIGINFO};
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGCHLD)
            sigaction(number, &action, NULL);
    pid_t child = fork();
    if (!child) {
        int value = 1;
        for (; has_time(); usleep(100))
            value += sigqueue(getppid(), SIGRTMIN, (union sigval){value}) == 0;
        _exit(sigqueue(getppid(), SIGRTMIN, (union sigval){-value}));
    }
    while (!is_last)
        work(100000);
    expect_exit(child, 0);
}

static _Noreturn void *work_for_ever(void *unused) {
    for (;;)
        work(1000000);
}

// A parent must see each stop and continuation of its child, and a stopped child must not run.
static void jobs(void) {
    atomic_long *progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (!child)
        for (;; ++*progress)
            work(1000);
    for (int status; has_time(); usleep(random() % 4000)) {
        kill(child, SIGSTOP);
        wrong += waitpid(child, &status, WUNTRACED) != child || !WIFSTOPPED(status);
        long before = *progress;
        usleep(2000);
        wrong += *progress != before;
        kill(child, SIGCONT);
        wrong += waitpid(child, &status, WCONTINUED) != child || !WIFCONTINUED(status);
    }
    kill(child, SIGKILL);
    wrong += waitpid(child, NULL, 0) != child;
}

static void *exit_soon(void *unused) {
    usleep(3000 + getpid() % 16 * 500);
    _exit(42);
}

static void *exec_soon(void *unused) {
    usleep(3000 + getpid() % 16 * 500);
    execl(arguments[0], arguments[0], "status", "0", NULL);
    abort();
}

static void status(void) {
    _exit(42);
}

// One thread ends or replaces the process while the other, which may be held, works.
static void end_abruptly(int way) {
    void *(*ender)(void *) = way & 1 ? exec_soon : exit_soon;
    start(way & 2 ? ender : work_for_ever);
    (way & 2 ? work_for_ever : ender)(NULL);
}

static void abrupt(void) {
    end_abruptly(getpid());
}

static void abrupt_children(void) {
    for (int way = 0; has_time(); way++) {
        pid_t child = fork();
        if (!child)
            end_abruptly(way);
        expect_exit(child, 42);
    }
}

static _Noreturn void *wait_for_events(void *unused) {
    for (int events = epoll_create1(0);;)
        interrupted += epoll_wait(events, &(struct epoll_event){0}, 1, -1) < 0;
}

// SIGCHLD is ignored, so a child's exit wakes no thread.
static void parent(void) {
    start(wait_for_events);
    for (usleep(10000); has_time();) {
        pid_t child = fork();
        if (!child)
            _exit(usleep(4000));
        work_for(work, 0.008);
        expect_exit(child, 0);
        work_for(work, 0.002);
    }
}

static void *work_lightly(void *unused) {
    for (int i = 0; i < 100; i++, usleep((useconds_t)(seconds * 5000)))
        work_for(light_work, seconds / 300);
    return NULL;
}

// Two threads and a child, whose CPU times are as 3 to 1 to 1.
static void family(void) {
    pid_t child = fork();
    if (!child) {
        work_for(child_work, seconds / 3);
        _exit(0);
    }
    pthread_t light = start(work_lightly);
    work_for(heavy_work, seconds);
    pthread_join(light, NULL);
    expect_exit(child, 0);
}

// A debugger's child works, and then the debugger, unless there is a third argument.
static void debugger(void) {
    pid_t child = fork();
    if (!child) {
        int result = (int)ptrace(PTRACE_TRACEME, 0, 0, 0);
        work_for(child_work, seconds);
        _exit(result);
    }
    expect_exit(child, 0);
    if (!arguments[3])
        spin();
}

// A set-uid program that starts while it is traced does not get its privileges.
static void privileged(void) {
    _exit(geteuid() != 0);
}

static void set_uid(void) {
    while (has_time()) {
        pid_t child = fork();
        if (!child) {
            work(random() % 2000000);
            execl(arguments[3], arguments[3], "privileged", "0", NULL);
            abort();
        }
        expect_exit(child, 0);
    }
}

int main(int argc, char **argv) {
#define ROW(name)                                                                                  \
    {                                                                                              \
        #name, name                                                                                \
    }
    static const struct {
        const char *name;
        void (*run)(void);
    } scenarios[] = {
        ROW(spin),   ROW(echo),     ROW(waits),      ROW(calls),           ROW(signals),
        ROW(jobs),   ROW(status),   ROW(abrupt),     ROW(abrupt_children), ROW(parent),
        ROW(family), ROW(debugger), ROW(privileged), ROW(set_uid),
    };
    arguments = argv;
    for (size_t i = 0; argc > 2 && i < sizeof scenarios / sizeof *scenarios; i++) {
        if (strcmp(argv[1], scenarios[i].name) != 0)
            continue;
        seconds = strtod(argv[2], NULL);
        deadline = clock_seconds(CLOCK_MONOTONIC) + seconds;
        scenarios[i].run();
        printf("interrupted %d short %d wrong %d\n", interrupted, cut_short, wrong);
        return interrupted || cut_short || wrong;
    }
    return 2;
}
