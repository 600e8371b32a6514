// Holds one thread of another process for a moment, with ptrace.
//
// Nothing here consumes a wait status, sends a signal or asks the kernel to kill a tracee, so when
// the calling thread ends, for whatever reason, the kernel lets the held one go on as it was. That
// is also how every awkward case is left: a thread that runs cannot be detached without stopping
// it, nor a dead one without reaping it, but both are released when their tracer exits.
#pragma once

#include "core/error.h"

#include <sys/types.h>

struct ptrace_stop {
    pid_t tid;
    int signal; // One that the thread was about to take, and must still get.
};

// Attaches without disturbing the thread. False and errno if not.
bool ptrace_stop_attach(struct ptrace_stop *stop, pid_t tid);

enum ptrace_stop_result {
    PTRACE_STOP_HELD,
    PTRACE_STOP_DIVERTED, // It stopped for a signal, job control or its exit.
    PTRACE_STOP_GONE,
};

// Stops the thread and waits for that, or until `gives_up`. It may never come: a thread can be
// frozen, and a first thread that has exited is not reported until all the others have.
enum ptrace_stop_result ptrace_stop_wait(struct ptrace_stop *stop, const _Atomic bool *gives_up);

// If the stop made a system call fail with EINTR, has the kernel restart it, as it does by itself
// for most calls. True if so.
bool ptrace_stop_restart_system_call(const struct ptrace_stop *stop);

// False if the thread is still attached: the calling thread must then exit without delay.
bool ptrace_stop_release(const struct ptrace_stop *stop);

// The thread that traces `tid`, 0 if none does, and -1 if it has exited.
pid_t ptrace_stop_tracer_of(pid_t tid);

// Fails if the call itself is denied. It touches no thread.
fdotap_error *ptrace_stop_probe(void);
