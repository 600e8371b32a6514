// What the scheduler did, read from one ring for each CPU: timer samples taken in user code, and
// every switch of a watched thread. They tell how long each thread ran, and prove that a thread is
// standing still in user code, where a stop cannot disturb a system call.
//
// The kernel writes these rings backward and over the oldest records. So the newest are never lost,
// and any thread can look at the recent past of any CPU.
#pragma once

#include "collector/perf/event_set.h"

// Opens the rings, with a sample for each `period` ns that a thread runs.
fdotap_error *switches_open(const struct target *watched, uint64_t period, bool with_names,
                            event_set **ret);

// Follows one ring.
struct switch_reader {
    const struct ring *ring;
    // Told of each stretch that a thread has run on this CPU.
    void (*ran)(struct switch_reader *reader, pid_t pid, pid_t tid, uint64_t ns, uint64_t until);
    struct event_sink *names; // Told of each exec and rename, if the rings have them.
    uint64_t position;        // Starts at zero.
};

// A timer interrupt in user code, after which the thread lost the CPU.
struct preemption {
    pid_t pid, tid;
    uint64_t sampled, switched_out;
};

enum ring_ending {
    ENDS_WITHOUT_SAMPLE,
    ENDS_AFTER_SAMPLE, // The thread ran on or went to sleep, so it may be anywhere.
    ENDS_IN_PREEMPTION,
};

// Reads what is new. The ending is sure only on the ring's own CPU, where no watched thread can
// then be running. `ret` has the thread and the time of the last sample, if there is one.
enum ring_ending switches_read(struct switch_reader *reader, struct preemption *ret);

// When the thread last got a CPU, if that was after `since`; else 0. UINT64_MAX if a ring no
// longer reaches back that far.
uint64_t switches_last_in(const event_set *rings, pid_t tid, uint64_t since);
