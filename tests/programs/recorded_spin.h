// Defines a function that uses so many milliseconds of its thread's CPU time, however busy the
// machine is.
#pragma once

#include <time.h>

static inline long thread_milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#define SPINNER(name)                                                                              \
    void name(long milliseconds);                                                                  \
    __attribute__((noinline)) void name(long milliseconds) {                                       \
        static volatile unsigned state;                                                            \
        for (long end = thread_milliseconds() + milliseconds; thread_milliseconds() < end;)        \
            for (int i = 0; i < 20000; i++)                                                        \
                state = state * 5 + 1;                                                             \
    }
