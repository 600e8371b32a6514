// One run of the interpreter, as far as no architecture changes it: its memory, its budgets, the
// branches and accesses so far, and the link that they become.
//
// Models do not return errors: run_stop leaves the run from any depth, and what a half-done
// instruction changed no longer matters.
#pragma once

#include "collector/lookahead/interpreter/links.h"
#include "collector/lookahead/interpreter/memory/code_cache.h"

#include <setjmp.h>

enum { MAX_ACCESSES = 1 << 17 };

struct run {
    struct branch_entry *newest_branch;    // Branches are written downward from `branches_end`,
    const struct branch_entry *checkpoint; // and on reaching this one the budgets are checked.
    const struct branch_entry *last_branch;
    struct branch_entry *branches_end;
    uint64_t instructions;
    uint64_t slow_work, max_work; // The first is what slow instructions take beyond their count.

    uint32_t access_period, access_countdown, random;
    size_t access_count;
    uint64_t stack_end;

    uint64_t page_work_before; // That of the links whose pages this one has kept.
    size_t pages_before;       // Of code and data, known to the links before.

    uint64_t soft_deadline;
    size_t seen_count; // The branches whose targets are in `seen`; 0 before the soft deadline.
    size_t late_branches;
    struct target_set seen;
    bool is_at_checkpoint; // It stopped there, between two instructions.

    breakpoint_rule *bars_breakpoint; // For its links.

    bool keeps_code; // See code_cache_begin.
    jmp_buf exit;
    enum link_stop stop;
    const char *stop_detail;

    struct branch_entry *branches, *trial_branches;
    struct data_access *accesses;
    struct stack_copy *stack;
    struct code_cache code;
    struct pages pages; // Last, because only its start is in constant use.
};

// `run` must be zeroed.
void run_init(struct run *run);
void run_deinit(struct run *run);

// False if the thread's memory cannot be opened. For `keeps_writable`, see pages_begin.
bool run_begin(struct run *run, const struct link_request *request, pid_t tid,
               uint64_t stack_pointer, bool keeps_writable);

// Copies the top of the stack, as far as the thread is still held. NULL if none of it can be read.
const struct stack_copy *run_copy_stack(struct run *run, struct frame_registers registers,
                                        size_t most);

// Starts again with the memory as it was, to see whether up to `max_branches` come out the same
// under another assumption. They go to a buffer of their own, and no accesses are noted.
void run_begin_trial(struct run *run, size_t max_branches);

_Noreturn void run_stop(struct run *run, enum link_stop stop, const char *detail);

// Stops the run if its time is up; call it now and then in long instructions.
void run_check_clock(struct run *run);

// Stops the run at its budgets, or sets the next checkpoint.
void run_pass_checkpoint(struct run *run);

struct progress run_progress(const struct run *run);

// Reports the access, if it is its turn. The thread's own stack starts at `stack_start`.
void run_note_access(struct run *run, uint64_t ip, uint64_t address, bool is_store,
                     uint64_t stack_start);

// A clock of the vDSO will write to what its two arguments point to, and to the stack.
void run_outdate_clock(struct run *run, uint64_t first, uint64_t second, uint64_t stack_pointer);

// What a run that has stopped found. Its `next_ip` is the newest branch's target.
struct link run_result(const struct run *run, uint64_t start_ip);

// Compares the code that `link` ran with the program's, cuts the link where it differs, and adds
// the mappings that it used.
void run_confirm(struct run *run, struct link *link);
