// The state of the interpreted x86-64 thread, and what ends a trace.
//
// Models do not return errors: machine_stop leaves the trace from any depth, and what a half-done
// instruction changed no longer matters.
#pragma once

#include "collector/lookahead/interpreter/memory/code_cache.h"
#include "collector/lookahead/interpreter/x86_64/arithmetic.h"
#include "collector/lookahead/interpreter/x86_64/instruction.h"
#include "collector/lookahead/interpreter/x86_64/micro_op.h"

#include <setjmp.h>
#include <sys/user.h>

// The general registers, by their encoding, and others that an address can be built from.
enum {
    RAX,
    RCX,
    RDX,
    RBX,
    RSP,
    RBP,
    RSI,
    RDI,
    CODE_PAGE = 16, // The start of the running page, for addresses relative to the instruction.
    NO_REGISTER,    // Always zero.
    FS_BASE,
    GS_BASE,
    REGISTER_COUNT,
};

typedef long long lane __attribute__((vector_size(16)));

struct vector {
    union {
        lane lanes[4];
        uint8_t bytes[64];
        uint64_t quads[8];
    };
    uint64_t unknown; // A bit for each byte.
};

// The layout of fxsave, which xsave extends.
struct legacy_state {
    _Alignas(16) uint8_t x87_head[24];
    uint32_t mxcsr, mxcsr_mask;
    uint8_t x87_stack[128];
    lane xmm[16];
    uint8_t reserved[96];
};

enum { MAX_ACCESSES = 1 << 17, JUMP_CACHE_SIZE = 2048, RECENT_INSTRUCTIONS = 256 };

struct interpreter {
    uint64_t registers[REGISTER_COUNT];
    uint32_t flags;                        // See arithmetic.h.
    uint32_t unknown_registers;            // Those with any unknown byte.
    uint8_t unknown_bytes[REGISTER_COUNT]; // A bit for each byte.
    uint64_t other_rflags;
    uint64_t ip, next_ip; // Of the instruction that a general model runs.

    struct vector vectors[32];
    uint64_t masks[8];
    uint8_t unknown_masks;
    // The status flags of MXCSR are in the host's register while a trace runs.
    uint32_t mxcsr;
    bool mxcsr_status_is_unknown;
    // The x87 state moves into the host's x87 unit when it is first needed.
    struct legacy_state x87;
    bool x87_is_loaded, x87_is_unknown;

    pid_t tid;
    enum { SHADOW_STACK_UNASKED, SHADOW_STACK_OFF, SHADOW_STACK_ON } shadow_stack;
    struct branch_entry *newest_branch;    // Branches are written downward,
    const struct branch_entry *checkpoint; // and on reaching this one the budgets are checked.
    const struct branch_entry *last_branch;
    uint64_t instructions;
    uint32_t general_steps;
    uint32_t access_period, access_countdown, random;
    size_t access_count;
    bool accesses_are_noted; // Those of the running instruction.
    uint64_t stack_end;

    jmp_buf exit;
    enum trace_stop stop;
    const char *stop_detail;
    const char *suspect; // The last source of unknown values.

    struct code_cache code;
    struct jump_cache_entry {
        uint64_t address;
        struct micro_op *op;
    } jump_cache[JUMP_CACHE_SIZE]; // Blocks that this trace has entered.
    // Micro-operations that this trace had to hand over, decoded.
    uint64_t recent_addresses[RECENT_INSTRUCTIONS];
    struct instruction recent_instructions[RECENT_INSTRUCTIONS];
    struct branch_entry *branches;
    struct data_access *accesses;
    struct pages pages; // Last, because only its start is in constant use.
};
typedef struct interpreter machine;

enum { MXCSR_STATUS = 0x3f, MXCSR_MASKS = 0x1f80 };

static inline bool exceptions_are_masked(const machine *m) {
    return !(~m->mxcsr & MXCSR_MASKS);
}

// machine.c

// The two halves of a capture, and the run that follows. The image has the layout of xsave.
void machine_set_registers(machine *m, pid_t tid, const struct user_regs_struct *registers);
void machine_set_extended_state(machine *m, const void *image, size_t size);
void machine_run(machine *m, const struct trace_request *request, struct trace *ret);

_Noreturn void machine_stop(machine *m, enum trace_stop stop, const char *detail);

static inline void machine_check(machine *m, enum trace_stop stop) {
    if (stop != STOP_NONE)
        machine_stop(m, stop, NULL);
}

// Stops the trace if its time is up; call it now and then in long instructions.
void machine_check_clock(machine *m);

// Stops the trace at its budgets, or sets the next checkpoint.
void machine_pass_checkpoint(machine *m);

bool machine_has_shadow_stack(machine *m);

struct progress machine_progress(const machine *m);

// Reports the access, if it is its turn.
void machine_note_access(machine *m, uint64_t ip, uint64_t address, bool is_store);

// blocks.c

static inline struct jump_cache_entry *jump_cache_entry(machine *m, uint64_t address) {
    return &m->jump_cache[(address ^ address >> 11) % JUMP_CACHE_SIZE];
}

void blocks_begin(machine *m);

// The block at `address`, translated if need be. `from`, unless NULL, is the direct jump or the
// OP_continue that leads there; it is linked to the block if they share a page.
struct micro_op *blocks_enter(machine *m, uint64_t address, struct micro_op *from);

// Copies the bytes of the instruction at `address`, and perhaps more. Returns how many.
size_t blocks_fetch(machine *m, uint64_t address, uint8_t ret[MAX_INSTRUCTION_BYTES]);

// Runs the general model of `op`. Says whether the next micro-operation follows; if not, the trace
// goes on at `next_ip`.
bool blocks_run_general(machine *m, const struct micro_op *op);

// dispatch.c

_Noreturn void dispatch(machine *m);
