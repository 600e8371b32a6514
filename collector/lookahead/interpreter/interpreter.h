// Computes what a stopped thread is about to do. The interpreter copies the thread's registers and
// follows its instructions on private copies of the pages that they touch; it writes nothing to
// the program and never executes the program's bytes. Every value is known or unknown, and a trace
// ends where a branch or the address of a store is unknown, so a gap in the model shortens a trace
// and never falsifies it.
//
// Decoded code is cached across traces and processes, in bounded memory, and is checked against
// the program's memory before use. So the caller need not report an exec, an unmap, changed code
// or a reused process id.
//
// This is all that look-ahead needs from an architecture; each fills it in a folder of its own.
// An interpreter belongs to one thread: the one that has the program's thread in a ptrace stop.
#pragma once

#include "collector/events.h"

#include <sys/types.h>

#define INTERPRETER_MAX_BRANCHES 65536

enum trace_stop {
    // Complete.
    STOP_BRANCH_BUDGET,
    STOP_DEADLINE,
    STOP_SYSTEM_CALL,
    // Cut short, but right as far as it goes.
    STOP_SPIN,            // The thread waits for another one.
    STOP_UNKNOWN_BRANCH,  // Its condition or target.
    STOP_UNKNOWN_ADDRESS, // Of a store.
    STOP_UNSUPPORTED,     // An instruction whose effects cannot even be bounded.
    STOP_UNREADABLE,      // Memory that is not safe to read.
    STOP_CHANGED_CODE,    // The code differs from its cached form, or rewrites itself.
    STOP_MEMORY_BUDGET,   // The private pages ran out. Complete, like the other budgets.
    // To be dropped: pages copied at different moments may have disagreed.
    STOP_FAULT,
    STOP_COUNT,
};

struct trace_request {
    pid_t pid;             // The process of the captured thread.
    uint32_t max_branches; // Taken ones, from 1 to INTERPRETER_MAX_BRANCHES.
    uint64_t deadline;     // CLOCK_MONOTONIC in ns, overrun by some microseconds; 0 for none.
    // Reports one in this many loads and stores, on average; 0 for none. Slows the trace down.
    uint32_t access_period;
};

// Its arrays are borrowed until the next run.
struct trace {
    uint64_t start_ip;
    const struct branch_entry *branches; // Newest first.
    size_t branch_count;
    const struct data_access *accesses; // Oldest first.
    size_t access_count;
    uint64_t access_weight; // Accesses of the trace that each one here stands for.
    uint64_t instructions;
    enum trace_stop stop;
    const char *stop_detail; // A static string or NULL: the mnemonic that the model lacks.
};

// It reached a budget or a system call.
static inline bool trace_is_complete(const struct trace *trace) {
    return trace->stop <= STOP_SYSTEM_CALL || trace->stop == STOP_MEMORY_BUDGET;
}

static inline bool trace_is_usable(const struct trace *trace) {
    return trace->stop != STOP_FAULT;
}

// For counters and reports, such as "unknown_branch".
const char *trace_stop_name(enum trace_stop stop);

enum capture_result {
    CAPTURE_OK,
    CAPTURE_IN_SYSTEM_CALL, // The stop interrupted one, or came at its end.
    CAPTURE_FOREIGN,        // The thread runs another instruction set, such as 32-bit code.
    CAPTURE_FAILED,         // The thread is gone; see errno.
};

struct interpreter;

// False on architectures without an interpreter, where `interpreter_new` returns NULL.
bool interpreter_is_available(void);

// Reserves all the memory that it will use. 4 MiB are touched at once, the rest as needed.
struct interpreter *interpreter_new(void);
void interpreter_free(struct interpreter *interpreter);

// Reads the registers of a thread that the calling thread has in a ptrace stop.
enum capture_result interpreter_capture(struct interpreter *interpreter, pid_t tid);

// Runs ahead, once, from a capture that returned CAPTURE_OK. The thread must stay stopped until
// this returns, because vector registers and memory are read when they are first needed.
void interpreter_run(struct interpreter *interpreter, const struct trace_request *request,
                     struct trace *ret);
