// Arithmetic on single and double precision, which the host's unit does under the thread's modes.
// Numbers are passed as their bits, and sizes are in bytes.
#pragma once

#include "collector/lookahead/interpreter/aarch64/models.h"

// clang-format off
#define FLOAT_OPERATIONS(UNARY, BINARY)                                                            \
    BINARY(FMUL) BINARY(FDIV) BINARY(FADD) BINARY(FSUB) BINARY(FMAX) BINARY(FMIN) BINARY(FMAXNM)   \
    BINARY(FMINNM) BINARY(FNMUL) BINARY(FABD) UNARY(FSQRT) UNARY(FRINTN) UNARY(FRINTP)             \
    UNARY(FRINTM) UNARY(FRINTZ) UNARY(FRINTA) UNARY(FRINTX)
// clang-format on
#define FLOAT_ENUMERATOR(name) name,

// The first nine are in the order of their scalar opcodes, and so are the five fixed roundings.
enum float_operation { FLOAT_OPERATIONS(FLOAT_ENUMERATOR, FLOAT_ENUMERATOR) };

enum { FLOAT_EQUAL = 6, FLOAT_GREATER = 2 };

static inline uint64_t float_sign(unsigned size) {
    return UINT64_C(1) << (8 * size - 1);
}

uint64_t float_compute(machine *m, enum float_operation operation, unsigned size, uint64_t a,
                       uint64_t b);
uint64_t float_multiply_add(machine *m, unsigned size, uint64_t a, uint64_t b, uint64_t addend);

// Returns NZCV.
unsigned float_compare(machine *m, unsigned size, uint64_t a, uint64_t b);

// From `size` to the other size.
uint64_t float_resize(machine *m, unsigned size, uint64_t a);

// `rounding` is one of FRINTN to FRINTA.
uint64_t float_to_integer(machine *m, enum float_operation rounding, unsigned size, uint64_t a,
                          unsigned bits, bool is_signed);
uint64_t float_from_integer(machine *m, unsigned size, uint64_t a, unsigned bits, bool is_signed);

uint64_t float_power_of_two(unsigned size, int exponent);

// The number that eight bits of an instruction stand for.
uint64_t float_immediate(unsigned size, unsigned code);
