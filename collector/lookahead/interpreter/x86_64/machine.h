// The state of the interpreted x86-64 thread.
#pragma once

#include "collector/lookahead/interpreter/trials.h"
#include "collector/lookahead/interpreter/x86_64/arithmetic.h"
#include "collector/lookahead/interpreter/x86_64/instruction.h"
#include "collector/lookahead/interpreter/x86_64/micro_op.h"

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

enum { JUMP_CACHE_SIZE = 2048, RECENT_INSTRUCTIONS = 256 };

struct interpreter {
    uint64_t registers[REGISTER_COUNT];
    uint32_t flags;                        // See arithmetic.h.
    uint32_t unknown_registers;            // General ones with any unknown byte.
    uint8_t unknown_bytes[REGISTER_COUNT]; // A bit for each byte.
    uint64_t other_rflags;
    uint64_t ip, next_ip; // Of the instruction that a general model runs.

    struct vector vectors[32];
    uint64_t masks[8];
    uint8_t unknown_masks;
    // The status flags of MXCSR are in the host's register while a link runs.
    uint32_t mxcsr;
    bool mxcsr_status_is_unknown;
    // The x87 state moves into the host's x87 unit when it is first needed.
    struct legacy_state x87;
    bool x87_is_loaded, x87_is_unknown, x87_control_is_unknown;

    // A sample lacks MXCSR, so its modes are assumed (rounding.c).
    bool modes_are_assumed;
    uint32_t raised; // Status flags that were set before the program last loaded MXCSR.
    struct trials trials;

    pid_t tid;
    struct registers sampled;
    bool is_at_breakpoint, may_have_shadow_stack;
    struct thread_facts *facts; // NULL if the registers are not from a sample.

    const struct instruction *running; // In a general model, or NULL.
    uint64_t vdso_return;              // Set if the link stops at a call into the vDSO.
    // The memory will be as the last run left it when the thread gets here; or 0.
    uint64_t seamless_ip;
    uint32_t general_steps;
    bool accesses_are_noted; // Those of the running instruction.
    const char *suspect;     // The last source of unknown values.

    struct jump_cache_entry {
        uint64_t address;
        struct micro_op *op;
    } jump_cache[JUMP_CACHE_SIZE]; // Blocks that this link has entered.
    // Micro-operations that this link had to hand over, decoded.
    uint64_t recent_addresses[RECENT_INSTRUCTIONS];
    struct instruction recent_instructions[RECENT_INSTRUCTIONS];
    struct run run; // Last, because only its start is in constant use.
};
typedef struct interpreter machine;

enum {
    MXCSR_DENORMAL = 0x2,
    MXCSR_UNDERFLOW = 0x10,
    MXCSR_INEXACT = 0x20,
    MXCSR_STATUS = 0x3f,
    MXCSR_DENORMALS_ARE_ZERO = 0x40,
    MXCSR_MASKS = 0x1f80,
    MXCSR_ROUNDING = 0x6000,
    MXCSR_FLUSH_TO_ZERO = 0x8000,
};

static inline bool exceptions_are_masked(const machine *m) {
    return !(~m->mxcsr & MXCSR_MASKS);
}

static inline _Noreturn void machine_stop(machine *m, enum link_stop stop, const char *detail) {
    run_stop(&m->run, stop, detail);
}

static inline void machine_check(machine *m, enum link_stop stop) {
    if (stop != STOP_NONE)
        machine_stop(m, stop, NULL);
}

static inline void machine_note_access(machine *m, uint64_t ip, uint64_t address, bool is_store) {
    enum { RED_ZONE = 128 };
    run_note_access(&m->run, ip, address, is_store, m->registers[RSP] - RED_ZONE);
}

// machine.c

// Runs from the registers as they are until the run stops.
struct link machine_run_to_stop(machine *m);

// registers.c

// The two halves of a thread's whole state. The image has the layout of xsave.
void machine_set_registers(machine *m, pid_t tid, const struct user_regs_struct *registers);
void machine_set_extended_state(machine *m, const void *image, size_t size);

// Sets the registers to those of `sampled`, and assumes `mxcsr`.
void machine_set_sampled(machine *m, uint32_t mxcsr);

struct frame_registers machine_frame_registers(const machine *m);

// Sets the FS base to that of the facts.
void machine_set_thread_pointer(machine *m);

// thread_pointer.c

// Sets the FS base if the facts have it or the thread's memory shows it.
void thread_pointer_find(machine *m);

// Whether this is a load of the stack protector's guard, which is known though the FS base is not.
bool thread_pointer_reads_guard(const machine *m, const struct instruction *in);

// After an instruction that used an unknown FS base: stops the link if the next can learn from it.
void thread_pointer_await(machine *m, const struct instruction *in);

// rounding.c

// What is assumed first. Flushing to zero makes every tiny result raise a flag, even an exact one.
enum { MXCSR_FIRST_ASSUMED = MXCSR_MASKS | MXCSR_FLUSH_TO_ZERO };

void rounding_begin(machine *m, bool has_initial_modes);

// At each checkpoint.
void rounding_watch(machine *m);

// Cuts `link`, which assumed the first modes, to what holds in all.
void rounding_settle(machine *m, struct link *link);

// linking.c

static inline struct jump_cache_entry *jump_cache_entry(machine *m, uint64_t address) {
    return &m->jump_cache[(address ^ address >> 11) % JUMP_CACHE_SIZE];
}

void blocks_begin(machine *m);

// The block at `address`, translated if need be. `from`, unless NULL, is the direct jump or the
// OP_continue that leads there; it is linked to the block if they share a page.
struct micro_op *blocks_enter(machine *m, uint64_t address, struct micro_op *from);

// Copies the bytes of the instruction at `address`, and perhaps more. Returns how many.
size_t blocks_fetch(machine *m, uint64_t address, uint8_t ret[MAX_INSTRUCTION_BYTES]);

// Runs the general model of `op`. Says whether the next micro-operation follows; if not, the link
// goes on at `next_ip`.
bool blocks_run_general(machine *m, const struct micro_op *op);

// dispatch.c

_Noreturn void dispatch(machine *m);
