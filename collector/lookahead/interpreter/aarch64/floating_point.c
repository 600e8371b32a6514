// Models of scalar floating point. Half precision has none.
#include "collector/lookahead/interpreter/aarch64/float_unit.h"

#define SIZE (4U << bit(word, 22))

static uint64_t scalar(machine *m, uint32_t word, unsigned number) {
    return lane(m, number, 0, SIZE);
}

MODEL(float_unary) {
    enum { MOVE, ABSOLUTE, NEGATE, ROOT, TO_SINGLE, TO_DOUBLE, ROUND = 8, ROUND_AS_SET = 14 };
    unsigned opcode = field(word, 15, 6), size = SIZE;
    uint64_t a = scalar(m, word, RN);
    switch (opcode) {
    case MOVE:
        break;
    case ABSOLUTE:
        a &= ~float_sign(size);
        break;
    case NEGATE:
        a ^= float_sign(size);
        break;
    case ROOT:
        a = float_compute(m, FSQRT, size, a, 0);
        break;
    case TO_SINGLE:
    case TO_DOUBLE:
        if ((opcode == TO_DOUBLE) == (size == 8))
            refuse(m, word);
        a = float_resize(m, size, a);
        size = opcode == TO_DOUBLE ? 8 : 4;
        break;
    case ROUND ... ROUND + (FRINTA - FRINTN):
        a = float_compute(m, FRINTN + (opcode - ROUND), size, a, 0);
        break;
    case ROUND_AS_SET ... ROUND_AS_SET + 1: // frinti too, since only frintx raises a flag.
        a = float_compute(m, FRINTX, size, a, 0);
        break;
    default:
        forget_vector(m, word);
        return;
    }
    set_scalar(m, RD, size, a);
}

MODEL(float_binary) {
    unsigned opcode = field(word, 12, 4);
    if (opcode > FNMUL)
        refuse(m, word);
    uint64_t a = scalar(m, word, RN), b = scalar(m, word, RM);
    set_scalar(m, RD, SIZE, float_compute(m, opcode, SIZE, a, b));
}

MODEL(float_fused) {
    uint64_t a = scalar(m, word, RN), b = scalar(m, word, RM), addend = scalar(m, word, RA);
    if (bit(word, 21))
        addend ^= float_sign(SIZE);
    if (bit(word, 21) != bit(word, 15))
        a ^= float_sign(SIZE);
    set_scalar(m, RD, SIZE, float_multiply_add(m, SIZE, a, b, addend));
}

MODEL(float_comparison) {
    uint64_t a = scalar(m, word, RN), b = bit(word, 3) ? 0 : scalar(m, word, RM);
    set_flags(m, float_compare(m, SIZE, a, b));
}

MODEL(float_compare_if) {
    if (condition_holds(m, field(word, 12, 4)))
        set_flags(m, float_compare(m, SIZE, scalar(m, word, RN), scalar(m, word, RM)));
    else
        set_flags(m, field(word, 0, 4));
}

MODEL(float_select) {
    set_scalar(m, RD, SIZE, scalar(m, word, condition_holds(m, field(word, 12, 4)) ? RN : RM));
}

MODEL(float_constant) {
    set_scalar(m, RD, SIZE, float_immediate(SIZE, field(word, 13, 8)));
}

#define IS_SIGNED (!bit(word, 16))

MODEL(round_to_integer) {
    enum float_operation rounding = bit(word, 18) ? FRINTA : FRINTN + field(word, 19, 2);
    set(m, RD, WIDTH, float_to_integer(m, rounding, SIZE, scalar(m, word, RN), WIDTH, IS_SIGNED));
}

MODEL(convert_integer) {
    set_scalar(m, RD, SIZE, float_from_integer(m, SIZE, get(m, RN, WIDTH), WIDTH, IS_SIGNED));
}

static int fraction_width(machine *m, uint32_t word) {
    unsigned width = 64 - field(word, 10, 6);
    if (width > WIDTH)
        refuse(m, word);
    return (int)width;
}

MODEL(round_to_fixed_point) {
    uint64_t scale = float_power_of_two(SIZE, fraction_width(m, word));
    uint64_t scaled = float_compute(m, FMUL, SIZE, scalar(m, word, RN), scale);
    set(m, RD, WIDTH, float_to_integer(m, FRINTZ, SIZE, scaled, WIDTH, IS_SIGNED));
}

MODEL(convert_fixed_point) {
    uint64_t scale = float_power_of_two(SIZE, -fraction_width(m, word));
    uint64_t whole = float_from_integer(m, SIZE, get(m, RN, WIDTH), WIDTH, IS_SIGNED);
    set_scalar(m, RD, SIZE, float_compute(m, FMUL, SIZE, whole, scale));
}

MODEL(move_between_files) {
    bool is_upper_half = bit(word, 19), is_to_vector = bit(word, 16);
    if (!is_to_vector)
        set(m, RD, WIDTH, lane(m, RN, is_upper_half, WIDTH / 8));
    else if (is_upper_half)
        put_lane(m, &m->cpu.vectors[RD], 1, 8, get(m, RN, 64));
    else
        set_scalar(m, RD, WIDTH / 8, get(m, RN, WIDTH));
}

const struct form floating_point_forms[] = {
    FORM(0xffa07c00, 0x1e204000, float_unary),
    FORM(0xffa00c00, 0x1e200800, float_binary),
    FORM(0xff800000, 0x1f000000, float_fused),
    FORM(0xffa0fc07, 0x1e202000, float_comparison),
    FORM(0xffa00c00, 0x1e200400, float_compare_if),
    FORM(0xffa00c00, 0x1e200c00, float_select),
    FORM(0xffa01fe0, 0x1e201000, float_constant),
    FORM(0x7fa6fc00, 0x1e200000, round_to_integer),
    FORM(0x7fbefc00, 0x1e240000, round_to_integer), // fcvtas, fcvtau
    FORM(0x7fbefc00, 0x1e220000, convert_integer),
    FORM(0x7fbe0000, 0x1e180000, round_to_fixed_point),
    FORM(0x7fbe0000, 0x1e020000, convert_fixed_point),
    FORM(0xfffefc00, 0x1e260000, move_between_files),
    FORM(0xfffefc00, 0x9e660000, move_between_files),
    FORM(0xfffefc00, 0x9eae0000, move_between_files),
    {0},
};
