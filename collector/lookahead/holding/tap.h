// The perf events on one thread, for as long as one trace is being taken from it.
//
// They form a group. Its leader is the lease: a timer on the thread's CPU time, which also logs the
// thread's context switches into the tap's ring. The one member is the trigger: a timer or an
// execution breakpoint, whose sample has the registers and wakes whoever polls the tap.
//
// The kernel disables a timer after one sample, a breakpoint after two that we have not answered,
// and the whole group with its leader. So if fdotap stops, the thread traps at most twice more, and
// the lease then ends the rest.
#pragma once

#include "collector/lookahead/interpreter/links.h"
#include "collector/system/ring.h"

struct tap {
    pid_t tid;
    struct ring ring; // Its descriptor is the lease, and is the one to poll.
    int trigger_fd;
    unsigned samples_left; // Of a breakpoint that can be moved; else 0.
    int cpu;               // Where the thread ran last, as far as the ring has told; -1 at first.
    // The ring ends with a sample and, right after it, the kernel taking the thread off its CPU.
    bool is_preempted;
    int fork_fd;       // A second breakpoint, or -1.
    uint64_t switches; // Read from the ring so far.
};

// What the ring held.
struct tap_news {
    unsigned samples; // From the trigger. The fields below are of the last.
    bool has_executed, has_expired;
    int cpu;
    uint64_t time;
    uint64_t count; // Of a timer: the CPU time since it was set.
    struct registers registers;
};

// These three return 0, EACCES, ENOMEM for any resource that has run out, ESRCH if the thread has
// gone or lost its events, or ENOSPC if there is no breakpoint to be had. Setting a trigger removes
// the one before.
int tap_open(struct tap *tap, pid_t tid, uint64_t lease);
int tap_set_timer(struct tap *tap, uint64_t delay);
int tap_set_breakpoint(struct tap *tap, struct meeting meeting);

void tap_close(struct tap *tap);

void tap_read(struct tap *tap, struct tap_news *ret);

// Whether the thread has had a CPU since the last tap_read. It makes no system call.
bool tap_has_run(const struct tap *tap);

// The CPU time since the timer was set.
uint64_t tap_timer_count(const struct tap *tap);
