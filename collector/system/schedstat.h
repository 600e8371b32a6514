// The scheduler's statistics of one thread. They are cheap to read, and exact unless the thread is
// running: then they are as of its last tick.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct schedstat {
    uint64_t cpu_time, waited; // Nanoseconds on a CPU, and in a run queue.
    uint64_t turns;            // Times that it got a CPU.
};

// A descriptor for schedstat_read, or -1.
int schedstat_open(pid_t pid, pid_t tid);

// These two say false if the thread has gone.
bool schedstat_read(int fd, struct schedstat *ret);
bool schedstat_of(pid_t pid, pid_t tid, struct schedstat *ret);
