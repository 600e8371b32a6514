// Holds one thread of another process for a moment, with ptrace.
//
// Nothing here consumes a wait status, sends a signal or asks the kernel to kill a tracee, so when
// the calling thread ends, for whatever reason, the kernel lets the held one go on as it was. That
// is also how every awkward case is left: a thread that runs cannot be detached without stopping
// it, nor a dead one without reaping it, but both are released when their tracer exits.
#pragma once

#include "core/error.h"

#include <sys/types.h>

struct hold {
    pid_t tid;
    int signal; // One that the thread was about to take, and must still get.
};

// Attaches without disturbing the thread. False and errno if not.
bool hold_attach(struct hold *hold, pid_t tid);

enum hold_stop {
    HOLD_STOPPED,
    HOLD_DIVERTED, // It stopped for a signal, job control or its exit.
    HOLD_GONE,
};

// Stops the thread and waits for that. The wait is the one point at which the caller can be
// cancelled, since a first thread that has exited is not reported until all the others have.
enum hold_stop hold_stop(struct hold *hold);

// If the stop made a system call fail with EINTR, has the kernel restart it, as it does by itself
// for most calls. True if so.
bool hold_restart_system_call(const struct hold *hold);

// False if the thread is still attached: the calling thread must then exit without delay.
bool hold_release(const struct hold *hold);

// The thread that traces `tid`, 0 if none does, and -1 if it has exited.
pid_t hold_tracer_of(pid_t tid);

// Whether any thread of these processes (pid_t) could be held, found out without touching one.
fdotap_error *hold_probe(const GArray *pids);
