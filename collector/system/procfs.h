// Processes that already run, as /proc shows them. One that is gone yields nothing.
#pragma once

#include "collector/events.h"

#include <sys/types.h>

// Every process (pid_t).
GArray *procfs_processes(void);

// Appends the ids of the process's threads.
void procfs_add_threads(pid_t pid, GArray *tids);

// The value of a line of /proc/PID/status, such as "Tgid", or NULL.
char *procfs_status(pid_t pid, const char *key);

struct procfs_stat {
    bool is_runnable;
    pid_t parent;
    unsigned threads;              // Of the whole process.
    uint64_t cpu_time, start_time; // Nanoseconds, in whole ticks; the start is on CLOCK_BOOTTIME.
    uint64_t memory_size, code_start, stack_start;
};

// False if the thread has gone.
bool procfs_read_stat(pid_t pid, pid_t tid, struct procfs_stat *ret);

// Reads a line of /proc/PID/maps. The path points into `line`, which is changed.
bool procfs_parse_mapping(char *line, struct mapping_event *ret);

// Emits a snapshot of the process, its name and its code mappings, the program's own first;
// `with_data` adds the other mappings. The cost follows the number of mappings, not of threads.
void procfs_describe(pid_t pid, uint64_t time, bool with_data, struct event_sink *sink);
