// Computes what a held thread is about to do. The interpreter starts from the thread's registers
// and follows its instructions on private copies of the pages that they touch; it writes nothing to
// the program and never executes the program's bytes. Every value is known or unknown, and a link
// ends where a branch or the address of a store is unknown, so a gap in the model shortens a link
// and never falsifies it.
//
// Decoded code is cached across links and processes, in bounded memory, and is checked against
// the program's memory before use. So the caller need not report an exec, an unmap, changed code
// or a reused process id.
//
// This is all that look-ahead needs from an architecture; each fills it in a folder of its own.
// One thread at a time may use an interpreter.
#pragma once

#include "collector/events.h"

#include <sys/types.h>

#define INTERPRETER_MAX_BRANCHES 65536
#define INTERPRETER_MAX_STACK (256 << 10)

// Nothing here can count the program's instructions, so these are typical figures.
enum { WORK_PER_NS = 4, WORK_PER_BRANCH = 8 };

enum link_stop {
    STOP_BRANCH_BUDGET,
    STOP_DEADLINE,
    STOP_MEMORY_BUDGET,   // The private pages ran out.
    STOP_SYSTEM_CALL,     // Also a call into the vDSO.
    STOP_SPIN,            // The thread waits for another one.
    STOP_UNKNOWN_BRANCH,  // Its condition or target.
    STOP_UNKNOWN_ADDRESS, // Of a store.
    STOP_UNSUPPORTED,     // An instruction whose effects cannot even be bounded.
    STOP_UNREADABLE,      // Memory that is not safe to read.
    STOP_CHANGED_CODE,    // The code differs from its cached form, or rewrites itself.
    STOP_ESCAPED,         // The thread has run, so no further page may be copied.
    STOP_FAULT,           // The link is void: pages copied at different moments may have disagreed.
    STOP_COUNT,
};

// For counters and reports, such as "unknown_branch".
const char *link_stop_name(enum link_stop stop);

struct link_request {
    pid_t pid;             // The process of the thread whose registers were loaded.
    uint32_t max_branches; // Taken ones, from 1 to INTERPRETER_MAX_BRANCHES.
    uint64_t max_work;     // As in struct link, overrun by a few dozen branches; 0 for no limit.
    uint64_t deadline;     // CLOCK_MONOTONIC in ns, overrun by some microseconds; 0 for none.
    // From then on it ends at the first place that it has not been to, where a breakpoint can meet
    // the thread without cutting anything off. 0 for never.
    uint64_t soft_deadline;
    // Reports one in this many loads and stores, on average; 0 for none. Slows the link down.
    uint32_t access_period;
    // The same number as in the run before says that the thread has not changed its mappings since,
    // so that open files and what is known of them may be used again. 0 never says so.
    uint64_t mappings_key;
    // The thread has come straight from the whole of the run before, which had the same key.
    bool follows_last_run;
    bool has_initial_float_modes; // They need not be tried, though a sample lacks them.
    uint32_t stack_bytes; // The most to copy of the stack, up to INTERPRETER_MAX_STACK; 0 for none.
    // Asked after each read of the thread's memory, unless it is NULL.
    bool (*has_escaped)(void *context);
    void *context;
};

// A mapping that a link used. It may be left out of later links with the same mappings key.
struct used_mapping {
    uint64_t address;       // One that the link touched.
    uint64_t inode, offset; // The offset of that address.
    bool is_code;
};

// What the system call at the end of a link may do.
enum call_effect { CALL_RETURNS, CALL_CHANGES_MAPPINGS, CALL_EXECUTES };

// Says whether a breakpoint at this address would harm the thread.
struct remote;
typedef bool breakpoint_rule(struct remote *remote, uint64_t address);

// One stretch of a thread's future. Its arrays are borrowed until the next run.
struct link {
    uint64_t start_ip;
    const struct branch_entry *branches; // Newest first.
    size_t branch_count;
    const struct data_access *accesses; // Oldest first.
    size_t access_count;
    const struct used_mapping *mappings;
    size_t mapping_count;
    const struct stack_copy *stack; // As it is at the start, if it was wanted and could be read.
    uint64_t instructions;
    uint64_t trial_time; // Nanoseconds spent on trying other floating-point modes.
    uint64_t work;       // An estimate of its native time, in instructions that hit the cache.
    size_t new_pages;    // Of code and data, that it read and the links before it had not.

    enum link_stop stop;
    const char *stop_detail; // A static string or NULL: the mnemonic that the model lacks.
    enum call_effect effect;
    // Where the thread comes, without another taken branch, and the next link can start; or 0.
    uint64_t next_ip;
    // Unless 0: the instruction before `next_ip` is a branch that may go here instead. A second
    // breakpoint tells, where no sample shows the condition. The next link then begins with that
    // branch, as one that is past.
    uint64_t fork_ip;
    size_t past_branches;
    bool is_in_vdso;       // The newest branch enters the vDSO, which returns to `next_ip`.
    bool is_refused;       // The memory could not be opened.
    bool is_cut;           // The run went further than the link does.
    bool skips_breakpoint; // One at `start_ip` lets the first instruction pass.
    breakpoint_rule *bars_breakpoint; // NULL if one may go anywhere.
    struct remote *remote;            // The thread's memory, for that.
};

// The registers in a perf sample: its ABI, then a value for each bit of registers_mask.
struct registers {
    uint64_t abi, values[64];
};

uint64_t registers_mask(void);
uint64_t registers_ip(const struct registers *sampled);
uint64_t registers_stack_pointer(const struct registers *sampled);

// Whether this machine code has an instruction that sets how numbers are rounded or flushed.
bool code_may_set_float_modes(const uint8_t *code, size_t size);

// What a sample would have of a thread in a ptrace stop. False if it is gone.
bool registers_of_stopped(pid_t tid, struct registers *ret);

// What one link finds out about a thread for those that follow. Zero it at first and after an exec.
struct thread_facts {
    bool has_searched, has_guard;
    uint64_t thread_pointer; // Or 0.
    uint64_t stack_guard;
    uint16_t vector_length; // Of SVE, or 0.
    // The next link's sample shows one of them, in this register, if it is at this address.
    uint64_t awaited_ip;
    uint64_t awaited_branch; // Or else it shows that the branch at this address was taken.
    uint64_t awaited_key;    // The mappings key of the link that awaits it.
    uint8_t awaited_register;
    bool awaits_guard;
};

struct interpreter;

// Reserves all the memory that it will use. 4 MiB are touched at once, the rest as needed.
struct interpreter *interpreter_new(void);
void interpreter_free(struct interpreter *interpreter);

// Loads the registers of a sample, taken by a breakpoint or else by a timer. What a sample lacks is
// unknown. `facts` is borrowed until the run ends. False for 32-bit code.
bool interpreter_load_sample(struct interpreter *interpreter, pid_t tid,
                             const struct registers *sampled, bool is_at_breakpoint,
                             struct thread_facts *facts);

enum capture_result {
    CAPTURE_OK,
    CAPTURE_IN_SYSTEM_CALL, // The stop interrupted one, or came at its end.
    CAPTURE_FOREIGN,        // The thread runs another instruction set, such as 32-bit code.
    CAPTURE_FAILED,         // The thread is gone; see errno.
};

// Loads all registers of a thread that the calling thread has in a ptrace stop.
enum capture_result interpreter_load_stopped(struct interpreter *interpreter, pid_t tid);

// Runs ahead, once, from the registers that were loaded.
void interpreter_run(struct interpreter *interpreter, const struct link_request *request,
                     struct link *ret);
