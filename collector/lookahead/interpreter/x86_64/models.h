// The general models: one function for each family of instructions, in tables by mnemonic. They
// take any operand form and track what is unknown. An instruction without a model makes its outputs
// unknown (unmodelled.c).
#pragma once

#include "collector/lookahead/interpreter/x86_64/machine.h"

#define MODEL(name) static void name(machine *m, const struct instruction *in)

// Rows. The arguments after the mnemonic are those of struct model.
#define ROW(name, ...) {ZYDIS_MNEMONIC_##name, __VA_ARGS__}
#define WITH_VEX(name, ...) ROW(name, __VA_ARGS__), ROW(V##name, __VA_ARGS__)
#define FUNCTION(name) ((void (*)(void))(name))

// Each ends with an empty row.
extern const struct model integer_models[], bit_models[], control_models[], state_models[],
    vector_move_models[], permutation_models[], lane_models[], floating_point_models[],
    mask_models[];
// These are chosen by other means than the mnemonic.
extern const struct model string_model, x87_model, no_model;

// models.c

void models_init(void);

// `is_plain` says that struct instruction can describe all its operands.
const struct model *model_for(const ZydisDecodedInstruction *decoded, bool is_plain);

// What cpuid takes, as link work. A hypervisor makes it tens of microseconds, at each program's
// start.
uint64_t cpuid_work(void);

_Noreturn void stop_unsupported(machine *m, const struct instruction *in);

// operands.c

struct value {
    uint64_t bits;
    uint8_t unknown; // A bit for each byte.
};

static inline struct value known(uint64_t bits) {
    return (struct value){bits};
}

// A result that is wholly unknown if any input is.
static inline struct value derived(uint64_t bits, bool is_unknown) {
    return (struct value){bits, is_unknown ? 0xff : 0};
}

static inline void set_flags(machine *m, uint32_t flags, bool are_unknown) {
    m->flags = flags | (are_unknown ? UNKNOWN_FLAGS(STATUS_FLAGS) : 0);
}

// Reads zero-extend, and writes of 4 bytes clear the upper half, as the CPU's do.
struct value read_register(const machine *m, unsigned number, unsigned size);
void write_register(machine *m, unsigned number, unsigned size, struct value value);

// For general and mask registers, memory up to 8 bytes and immediates.
struct value read_operand(machine *m, const struct instruction *in, unsigned index);
void write_operand(machine *m, const struct instruction *in, unsigned index, struct value value);

// Of the memory operand, without its segment.
struct value effective_address(const machine *m, const struct instruction *in);
struct value operand_address(const machine *m, const struct instruction *in);

// Up to 64 bytes. A load returns its unknown bytes: all, if the address is unknown.
uint64_t load_bytes(machine *m, struct value address, size_t size, void *ret);
void store_bytes(machine *m, struct value address, size_t size, const void *bytes,
                 uint64_t unknown);

struct value load_value(machine *m, struct value address, unsigned size);
void store_value(machine *m, struct value address, unsigned size, struct value value);

void push_value(machine *m, unsigned size, struct value value);
struct value pop_value(machine *m, unsigned size);

// state.c

enum { MAX_EXTENDED_STATE = 2688 }; // Up to the end of the AVX-512 registers.

void state_init(void);

// For a start from a sample, which has none of it.
void forget_extended_state(machine *m, uint32_t assumed_mxcsr);

struct host_state {
    uint32_t mxcsr;
    uint16_t x87_control;
};

// Lend the host's floating-point units to the link, and take them back.
struct host_state floating_point_begin(machine *m);
void floating_point_end(machine *m, struct host_state host);

// Moves the x87 state into the host's unit, or back, unless it is there already.
void x87_load(machine *m);
void x87_unload(machine *m);

// Stops the link if the program has unmasked an SSE exception, which the models do not raise.
void require_masked_exceptions(machine *m);
