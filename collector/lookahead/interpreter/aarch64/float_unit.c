#include "collector/lookahead/interpreter/aarch64/float_unit.h"

// NOLINTBEGIN(bugprone-branch-clone): the check takes all asm statements for the same.

static unsigned fraction_bits(unsigned size) {
    return size == 8 ? 52 : 23;
}

uint64_t float_power_of_two(unsigned size, int exponent) {
    return (uint64_t)((size == 8 ? 1023 : 127) + exponent) << fraction_bits(size);
}

uint64_t float_immediate(unsigned size, unsigned code) {
    int exponent = (int)field(code, 4, 2) + (bit(code, 6) ? -3 : 1);
    return (bit(code, 7) ? float_sign(size) : 0) | float_power_of_two(size, exponent) |
           (uint64_t)field(code, 0, 4) << (fraction_bits(size) - 4);
}

// An unknown operand must not raise the flags that start the trials.
static bool can_compute(machine *m) {
    m->is_tainted |= m->cpu.modes == MODES_UNUSABLE;
    return !m->is_tainted;
}

// Which NaN comes out depends on a mode that raises no flag.
static uint64_t checked(machine *m, unsigned size, uint64_t result) {
    uint64_t magnitude = float_sign(size) - 1,
             infinity = magnitude & ~low_bits(fraction_bits(size));
    if (m->cpu.modes == MODES_ASSUMED && (result & magnitude) > infinity) {
        m->suspect = "NaN";
        m->is_tainted = true;
    }
    return result;
}

#define RUN(for_single, for_double, output, ...)                                                   \
    if (size == 8)                                                                                 \
        __asm__ volatile(for_double : output(result) : __VA_ARGS__ : "cc");                        \
    else                                                                                           \
        __asm__ volatile(for_single : output(result) : __VA_ARGS__ : "cc")

#define UNARY_CASE(name)                                                                           \
    case name:                                                                                     \
        RUN(#name " %s0, %s1", #name " %d0, %d1", "=w", "w"(a));                                   \
        break;
#define BINARY_CASE(name)                                                                          \
    case name:                                                                                     \
        RUN(#name " %s0, %s1, %s2", #name " %d0, %d1, %d2", "=w", "w"(a), "w"(b));                 \
        break;

// A sum that is exactly zero is -0 when rounding downward, and that raises no flag.
static void note_zero_sum(machine *m, unsigned size, uint64_t result) {
    if (m->cpu.modes == MODES_ASSUMED && !(result & (float_sign(size) - 1)))
        m->raised |= FPSR_INEXACT;
}

uint64_t float_compute(machine *m, enum float_operation operation, unsigned size, uint64_t a,
                       uint64_t b) {
    uint64_t result = 0;
    if (!can_compute(m))
        return 0;
    if (operation == FDIV || operation == FSQRT)
        m->run.slow_work += WORK_PER_DIVISION;
    switch (operation) { FLOAT_OPERATIONS(UNARY_CASE, BINARY_CASE) }
    if (operation == FADD || operation == FSUB)
        note_zero_sum(m, size, result);
    return checked(m, size, result);
}

uint64_t float_multiply_add(machine *m, unsigned size, uint64_t a, uint64_t b, uint64_t addend) {
    uint64_t result;
    if (!can_compute(m))
        return 0;
    RUN("fmadd %s0, %s1, %s2, %s3", "fmadd %d0, %d1, %d2, %d3", "=w", "w"(a), "w"(b), "w"(addend));
    note_zero_sum(m, size, result);
    return checked(m, size, result);
}

unsigned float_compare(machine *m, unsigned size, uint64_t a, uint64_t b) {
    uint64_t result;
    if (!can_compute(m))
        return 0;
    RUN("fcmp %s1, %s2; mrs %0, nzcv", "fcmp %d1, %d2; mrs %0, nzcv", "=r", "w"(a), "w"(b));
    return field(result, 28, 4);
}

uint64_t float_resize(machine *m, unsigned size, uint64_t a) {
    uint64_t result;
    if (!can_compute(m))
        return 0;
    RUN("fcvt %d0, %s1", "fcvt %s0, %d1", "=w", "w"(a));
    return checked(m, size == 8 ? 4 : 8, result);
}

// Rounding first makes the conversion exact, so that it raises no flag but for a tiny operand.
uint64_t float_to_integer(machine *m, enum float_operation rounding, unsigned size, uint64_t a,
                          unsigned bits, bool is_signed) {
    uint64_t result, whole = float_compute(m, rounding, size, a, 0);
    if (is_signed) {
        RUN("fcvtzs %x0, %s1", "fcvtzs %x0, %d1", "=r", "w"(whole));
        int64_t greatest = (int64_t)low_bits(bits - 1);
        return CLAMP((int64_t)result, -greatest - 1, greatest);
    }
    RUN("fcvtzu %x0, %s1", "fcvtzu %x0, %d1", "=r", "w"(whole));
    return MIN(result, low_bits(bits));
}

uint64_t float_from_integer(machine *m, unsigned size, uint64_t a, unsigned bits, bool is_signed) {
    uint64_t result, wide = extend(a, bits, is_signed);
    if (!can_compute(m))
        return 0;
    if (is_signed) {
        RUN("scvtf %s0, %x1", "scvtf %d0, %x1", "=w", "r"(wide));
    } else {
        RUN("ucvtf %s0, %x1", "ucvtf %d0, %x1", "=w", "r"(wide));
    }
    return result;
}

// NOLINTEND(bugprone-branch-clone)
