// Models of Advanced SIMD on single and double precision, and of its scalar forms.
#include "collector/lookahead/interpreter/aarch64/float_unit.h"

#define SIZE (4U << bit(word, 22))

// An instruction's opcode, with U and the bit above the size.
#define KEY(u, high, opcode) ((u) << 6 | (high) << 5 | (opcode))

static uint64_t compare(machine *m, unsigned size, uint64_t a, uint64_t b, bool if_greater,
                        bool if_equal) {
    unsigned flags = float_compare(m, size, a, b);
    bool holds = (if_greater && flags == FLOAT_GREATER) || (if_equal && flags == FLOAT_EQUAL);
    return holds ? UINT64_MAX : 0;
}

static bool binary_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    static const uint8_t operations_plus_one[128] = {
        [KEY(0, 0, 0x18)] = FMAXNM + 1, [KEY(0, 1, 0x18)] = FMINNM + 1,
        [KEY(0, 0, 0x1a)] = FADD + 1,   [KEY(0, 1, 0x1a)] = FSUB + 1,
        [KEY(0, 0, 0x1e)] = FMAX + 1,   [KEY(0, 1, 0x1e)] = FMIN + 1,
        [KEY(1, 0, 0x1b)] = FMUL + 1,   [KEY(1, 0, 0x1f)] = FDIV + 1,
        [KEY(1, 1, 0x1a)] = FABD + 1,   [KEY(1, 0, 0x1a)] = FADD + 1, // faddp
    };
    unsigned size = SIZE, count = lane_count(word, size);
    unsigned key = KEY(IS_UNSIGNED, bit(word, 23), field(word, 11, 5));
    bool is_pairwise = key == KEY(1, 0, 0x1a);
    uint64_t a = joined_lane(m, word, is_pairwise ? 2 * index : index, count, size);
    uint64_t b = joined_lane(m, word, is_pairwise ? 2 * index + 1 : count + index, count, size);
    switch (key) {
    case KEY(0, 1, 0x19): // fmls
        a ^= float_sign(size);
        __attribute__((fallthrough));
    case KEY(0, 0, 0x19):
        *ret = float_multiply_add(m, size, a, b, lane(m, RD, index, size));
        return !IS_SCALAR;
    case KEY(0, 0, 0x1c): // fcmeq, fcmge, fcmgt
    case KEY(1, 0, 0x1c):
    case KEY(1, 1, 0x1c):
        *ret = compare(m, size, a, b, IS_UNSIGNED, !bit(word, 23));
        return true;
    default:
        if (!operations_plus_one[key] || (IS_SCALAR && key != KEY(1, 1, 0x1a)))
            return false;
        *ret = float_compute(m, operations_plus_one[key] - 1, size, a, b);
        return true;
    }
}

static bool unary_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    unsigned size = SIZE, opcode = field(word, 12, 5);
    enum float_operation rounding = FRINTN + (bit(word, 12) << 1 | bit(word, 23));
    uint64_t a = lane(m, RN, index, size);
    switch (KEY(0, bit(word, 23), opcode)) {
    case KEY(0, 1, 0x0c): // fcmgt, fcmge
        *ret = compare(m, size, a, 0, true, IS_UNSIGNED);
        return true;
    case KEY(0, 1, 0x0d): // fcmeq, fcmle
        *ret = compare(m, size, 0, a, IS_UNSIGNED, true);
        return true;
    case KEY(0, 1, 0x0e): // fcmlt
        *ret = compare(m, size, 0, a, true, false);
        return !IS_UNSIGNED;
    case KEY(0, 1, 0x0f): // fabs, fneg
        *ret = IS_UNSIGNED ? a ^ float_sign(size) : a & ~float_sign(size);
        return !IS_SCALAR;
    case KEY(0, 0, 0x18)... KEY(0, 0, 0x19):
    case KEY(0, 1, 0x18)... KEY(0, 1, 0x19):
        *ret = float_compute(m, rounding, size, a, 0);
        return !IS_UNSIGNED && !IS_SCALAR;
    case KEY(0, 0, 0x1a)... KEY(0, 0, 0x1c):
    case KEY(0, 1, 0x1a)... KEY(0, 1, 0x1b):
        rounding = opcode == 0x1c ? FRINTA : rounding;
        *ret = float_to_integer(m, rounding, size, a, 8 * size, !IS_UNSIGNED);
        return true;
    case KEY(0, 0, 0x1d):
        *ret = float_from_integer(m, size, a, 8 * size, !IS_UNSIGNED);
        return true;
    case KEY(0, 1, 0x1f):
        *ret = float_compute(m, FSQRT, size, a, 0);
        return IS_UNSIGNED && !IS_SCALAR;
    default:
        return false;
    }
}

static bool lane_by_element(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    enum { FMLA = 1, FMLS = 5, FMUL_BY_ELEMENT = 9 };
    unsigned size = SIZE, opcode = field(word, 12, 4), place = bit(word, 11) << 1 | bit(word, 21);
    if (size == 8 && place & 1)
        return false;
    uint64_t a = lane(m, RN, index, size), b = lane(m, RM, place * 4 / size, size);
    if (opcode == FMLS)
        a ^= float_sign(size);
    if (opcode == FMUL_BY_ELEMENT)
        *ret = float_compute(m, FMUL, size, a, b);
    else
        *ret = float_multiply_add(m, size, a, b, lane(m, RD, index, size));
    return opcode == FMLA || opcode == FMLS || opcode == FMUL_BY_ELEMENT;
}

MODEL(packed_float_binary) {
    each_lane(m, word, SIZE, binary_lane);
}

MODEL(packed_float_unary) {
    each_lane(m, word, SIZE, unary_lane);
}

MODEL(packed_float_by_element) {
    each_lane(m, word, SIZE, lane_by_element);
}

MODEL(add_float_pair) {
    uint64_t a = lane(m, RN, 0, SIZE), b = lane(m, RN, 1, SIZE);
    set_scalar(m, RD, SIZE, float_compute(m, FADD, SIZE, a, b));
}

MODEL(narrow_floats) {
    struct vector result = narrowing_start(m, word);
    for (unsigned i = 0; i < 2; i++)
        put_lane(m, &result, 2 * IS_FULL + i, 4, float_resize(m, 8, lane(m, RN, i, 8)));
    m->cpu.vectors[RD] = result;
}

MODEL(widen_floats) {
    struct vector result = {0};
    for (unsigned i = 0; i < 2; i++)
        put_lane(m, &result, i, 8, float_resize(m, 4, lane(m, RN, 2 * IS_FULL + i, 4)));
    m->cpu.vectors[RD] = result;
}

const struct form packed_float_forms[] = {
    FORM(0x9f20c400, 0x0e20c400, packed_float_binary),
    FORM(0xdf20c400, 0x5e20c400, packed_float_binary),
    FORM(0x9f3fcc00, 0x0e20c800, packed_float_unary),
    FORM(0xdf3fcc00, 0x5e20c800, packed_float_unary),
    FORM(0x9f3f8c00, 0x0e218800, packed_float_unary),
    FORM(0xdf3f8c00, 0x5e218800, packed_float_unary),
    FORM(0xbf803400, 0x0f801000, packed_float_by_element),
    FORM(0xff803400, 0x5f801000, packed_float_by_element),
    FORM(0xffbffc00, 0x7e30d800, add_float_pair),
    FORM(0xbffffc00, 0x0e616800, narrow_floats),
    FORM(0xbffffc00, 0x0e617800, widen_floats),
    {0},
};
