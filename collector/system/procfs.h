// Processes that already run, as /proc shows them. One that is gone yields nothing. Any thread
// may call these.
#pragma once

#include "collector/events.h"

#include <sys/types.h>

// Every process (pid_t).
GArray *procfs_processes(void);

bool procfs_exists(pid_t pid);

// For a sweep: whether the process is missing now, and was at the one before. Its last events may
// still be on their way when it is first missed. Updates `*was_missing`.
bool procfs_is_long_gone(pid_t pid, bool *was_missing);

// Whether the process runs, and we may not look into it: it is another user's, or not dumpable.
bool procfs_is_denied(pid_t pid);

// The path of the process's program and the address of its entry point, or NULL.
char *procfs_program(pid_t pid, uint64_t *ret_entry);

// Appends the ids of the process's threads.
void procfs_add_threads(pid_t pid, GArray *tids);

// The value of a line of /proc/PID/status, such as "Tgid", or NULL.
char *procfs_status(pid_t pid, const char *key);

struct procfs_stat {
    bool is_runnable;
    pid_t parent;
    unsigned cpu;             // Where it ran last.
    unsigned thread_count;    // Of the whole process.
    uint64_t children_faults; // The minor page faults of the children that have been waited for.
    uint64_t cpu_time, start_time; // Nanoseconds, in whole ticks; the start is on CLOCK_BOOTTIME.
    uint64_t memory_size, code_start, stack_start;
};

// False if the thread has gone.
bool procfs_read_stat(pid_t pid, pid_t tid, struct procfs_stat *ret);

// Nanoseconds, in whole ticks.
struct cpu_times {
    uint64_t user, system;
};

// Of all threads, and of the children that have been waited for. False if the process has gone.
bool procfs_read_cpu_times(pid_t pid, struct cpu_times *ret);

// Emits a snapshot of the process, its name and its code mappings, the program's own first;
// `with_data` adds the other mappings. The cost follows the number of mappings, not of threads.
void procfs_describe(pid_t pid, uint64_t time, bool with_data, struct event_sink *sink);
