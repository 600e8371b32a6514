// A thread of ours that picks the program's threads and has them traced. There is one for each CPU
// (preempting.c) or, without perf events, one in all (blind.c).
//
// A holder's thread exits whenever that is the way to let go (see hold.h), and the record loop
// starts another in its place. So all that must last is kept in the holder, not on its stack.
#pragma once

#include "collector/lookahead/tracer.h"
#include "collector/perf/event_set.h"

#include <pthread.h>

// Embed it as the first member.
struct holder {
    // Returns when told to stop, or when the thread must exit.
    void (*run)(struct holder *holder);
    // Optional. Emits, on the loop's thread, what the holder has learnt of processes.
    void (*drain)(struct holder *holder, struct event_sink *sink);
    void (*destroy)(struct holder *holder);
    struct tracer *tracer;

    int stop_fd;
    pthread_t thread;
    bool has_thread;
    _Atomic bool has_returned;
};

struct windows;
struct holder *preempting_holder_new(struct tracer *tracer, const event_set *rings, size_t index,
                                     struct windows *windows);
struct holder *blind_holder_new(struct tracer *tracer, const struct target *watched);

// Starts a thread unless one is running. It runs until `stop_fd` is readable.
fdotap_error *holder_ensure_thread(struct holder *holder, int stop_fd);

// Call once `stop_fd` is readable. Afterwards the holder is attached to nothing.
void holder_join(struct holder *holder);

// For the holder's thread: waits for input on `fd`, unless that is -1, and for at most `ns`, unless
// that is 0. False if it is time to stop.
bool holder_wait(const struct holder *holder, int fd, uint64_t ns);

// For the holder's thread: asks to run as soon as it wakes. True if it got real-time priority.
bool holder_raise_priority(void);
