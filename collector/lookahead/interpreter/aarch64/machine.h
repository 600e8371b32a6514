// The state of the interpreted AArch64 thread. Encodings follow the Arm Architecture Reference
// Manual.
#pragma once

#include "collector/lookahead/interpreter/trials.h"

#include <sys/user.h>

// Number 31 means the stack pointer in some operands and zero in others.
enum { LINK_REGISTER = 30, SP = 31, REGISTER_COUNT = 32, INSTRUCTION_BYTES = 4 };

struct vector {
    uint8_t bytes[16];
    uint16_t unknown; // A bit for each byte.
};

enum { LONGEST_VECTOR = 256 }; // Of SVE, in bytes.

struct predicate {
    bool is_known;
    uint16_t active; // Leading bytes.
};

// What is known of FPCR, which a sample lacks.
enum modes {
    MODES_KNOWN,
    MODES_ASSUMED,
    MODES_UNUSABLE, // Unknown, or with traps or other features that the models lack.
};

enum {
    FPSR_UNDERFLOW = 1 << 3,
    FPSR_INEXACT = 1 << 4,
    FPSR_DENORMAL = 1 << 7,
    FPCR_ROUNDING = 3 << 22,
    FPCR_FLUSH_TO_ZERO = 1 << 24,
    FPCR_DEFAULT_NAN = 1 << 25,
    // Flushing to zero makes every tiny result raise a flag, even an exact one.
    FPCR_FIRST_ASSUMED = FPCR_FLUSH_TO_ZERO,
};

// All that an instruction can change, apart from memory.
struct cpu {
    uint64_t x[REGISTER_COUNT], pc;
    uint8_t unknown[REGISTER_COUNT]; // A bit for each byte.
    uint8_t nzcv;
    bool flags_are_unknown;
    struct vector vectors[32];
    struct predicate predicates[16];
    uint16_t vector_length; // Or 0 if it is unknown.
    uint64_t fpcr;
    enum modes modes;
    uint64_t thread_pointer; // Or 0 if it is unknown.
    // The integer instruction from which a link would find the flags again, or 0. No taken branch
    // has come since.
    uint64_t flags_origin;
    bool has_branched;  // The thread has taken the conditional branch at `pc` already.
    uint64_t exclusive; // The address that the last exclusive load marked, or 0.
};

// An instruction in the code cache. A page of code has an array of them.
struct cached_word {
    uint32_t word;
    uint32_t form; // An index plus one, or 0 until it first runs.
};

enum { RECENT_PAGES = 256 };

struct interpreter {
    struct cpu cpu;
    uint64_t next_pc;
    bool is_tainted;      // The running instruction has read an unknown value.
    bool is_running;      // A model is at work.
    const char *suspect;  // The last source of unknown values.
    uint64_t signature;   // The bits of a pointer that authentication uses; 0 without that feature.
    uint64_t raised;      // FPSR's flags from the time when the modes were assumed.
    uint64_t vdso_return; // Set if the link stops at a call into the vDSO.
    // The memory will be as the last run left it when the thread gets here; or 0.
    uint64_t seamless_ip;
    bool awaits_register; // The link stops after reading a system register that it does not know.
    // As the link with this mappings key left them, when it stopped for the vector length.
    struct predicate kept_predicates[16];
    uint64_t kept_key;

    // See scalable.c. A bit for each register whose upper parts hold until instruction
    // `series_end`.
    uint32_t whole_vectors;
    uint64_t series_end;

    pid_t tid;
    struct cpu start;
    bool is_at_breakpoint;
    struct thread_facts *facts; // NULL if the registers are not from a sample.
    struct trials trials;

    struct vector upper_parts[32][LONGEST_VECTOR / 16];
    struct recent_page {
        uint64_t address;
        struct cached_word *words;
    } recent_pages[RECENT_PAGES]; // Those that this link has entered.
    struct run run;               // Last, because only its start is in constant use.
};
typedef struct interpreter machine;

static inline _Noreturn void machine_stop(machine *m, enum link_stop stop, const char *detail) {
    run_stop(&m->run, stop, detail);
}

static inline void machine_check(machine *m, enum link_stop stop) {
    if (stop != STOP_NONE)
        machine_stop(m, stop, NULL);
}

// Linux has the CPU ignore the top byte of an address, which programs may use as a tag.
static inline uint64_t untagged(uint64_t address) {
    return address & low_bits(56);
}

// machine.c

// Runs from `cpu` as it is until the run stops.
struct link machine_run_to_stop(machine *m);

// registers.c

void machine_set_registers(machine *m, pid_t tid, const struct user_regs_struct *general,
                           const struct user_fpsimd_struct *vectors, uint64_t thread_pointer);

struct frame_registers machine_frame_registers(const machine *m);

// system.c

uint64_t host_signature_bits(void);

// Ends the link after this instruction, which shows the next link a value that samples lack.
_Noreturn void system_await(machine *m, uint32_t word, const char *what);

// Takes what the last link stopped for, if this is its sequel: a system register, or a branch's
// way.
void system_learn(machine *m, const struct link_request *request);

// rounding.c

void rounding_set(struct cpu *cpu, uint64_t fpcr, bool is_unknown);

// Gives the host's unit the thread's modes. `rounding_leave` takes what this returns.
uint64_t rounding_enter(machine *m);
void rounding_leave(machine *m, uint64_t host_fpcr);

// The program writes FPCR.
void rounding_change(machine *m, uint64_t fpcr, bool is_unknown);

// At each checkpoint.
void rounding_watch(machine *m);

// Cuts `link`, which assumed the first modes, to what holds in all.
void rounding_settle(machine *m, struct link *link);

// dispatch.c

void dispatch_begin(machine *m);
_Noreturn void dispatch(machine *m);

// Tells `link` where the thread comes after the instruction at which a model stopped.
void dispatch_go_past(machine *m, struct link *link);

// breakpoints.c

breakpoint_rule breakpoint_is_barred;
