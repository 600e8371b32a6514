// Models of the Advanced SIMD that only moves lanes about or sets them to constants.
#include "collector/lookahead/interpreter/aarch64/float_unit.h"

// In a copy, the lowest set bit of this field gives the size, and those above it the lane.
#define COPY_CODE field(word, 16, 5)

static unsigned copy_size(machine *m, uint32_t word) {
    unsigned size = COPY_CODE & -COPY_CODE;
    if (!size || size > 8)
        refuse(m, word);
    return size;
}

static bool duplicate_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    unsigned size = copy_size(m, word);
    *ret = bit(word, 11) ? get(m, RN, 8 * size) : lane(m, RN, COPY_CODE / (2 * size), size);
    return true;
}

MODEL(duplicate) {
    each_lane(m, word, copy_size(m, word), duplicate_lane);
}

MODEL(insert) {
    unsigned size = copy_size(m, word);
    uint64_t value =
        bit(word, 29) ? lane(m, RN, field(word, 11, 4) / size, size) : get(m, RN, 8 * size);
    put_lane(m, &m->cpu.vectors[RD], COPY_CODE / (2 * size), size, value);
}

MODEL(move_from_lane) {
    unsigned size = copy_size(m, word), bits = 32U << IS_FULL;
    bool is_signed = !bit(word, 12);
    if (is_signed ? 8 * size >= bits : (size == 8) != IS_FULL)
        refuse(m, word);
    set(m, RD, bits, extend(lane(m, RN, COPY_CODE / (2 * size), size), 8 * size, is_signed));
}

static uint64_t repeated(uint64_t element, unsigned bits) {
    return element * (UINT64_MAX / low_bits(bits));
}

// movi, mvni, orr, bic and fmov.
MODEL(packed_constant) {
    enum { BYTES = 14, FLOATS = 15 };
    unsigned mode = field(word, 12, 4);
    uint64_t code = field(word, 16, 3) << 5 | field(word, 5, 5), value = 0;
    bool inverts = bit(word, 29);
    if (mode == FLOATS && inverts && !IS_FULL)
        refuse(m, word);
    if (mode < 8) {
        value = repeated(code << 8 * (mode / 2), 32);
    } else if (mode < 12) {
        value = repeated(code << 8 * bit(mode, 1), 16);
    } else if (mode < BYTES) {
        value = repeated(((code + 1) << (8 << bit(mode, 0))) - 1, 32);
    } else if (mode == FLOATS) {
        value = inverts ? float_immediate(8, code) : repeated(float_immediate(4, code), 32);
    } else {
        for (unsigned i = 0; i < 8; i++)
            value |= (!inverts ? code : bit(code, i) ? UINT8_MAX : 0) << 8 * i;
    }
    if (inverts && mode < BYTES)
        value = ~value;
    struct vector result = {0};
    for (unsigned i = 0; i <= IS_FULL; i++) {
        bool combines = mode < 12 && mode & 1;
        uint64_t old = combines ? lane(m, RD, i, 8) : value;
        put_lane(m, &result, i, 8, inverts ? old & value : old | value);
    }
    m->cpu.vectors[RD] = result;
}

static bool permuted_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    enum { UNZIP = 1, TRANSPOSE, ZIP };
    unsigned size = LANE_SIZE, count = lane_count(word, size), part = bit(word, 14);
    const unsigned sources[] = {
        [UNZIP] = 2 * index + part,
        [TRANSPOSE] = index % 2 * count + index / 2 * 2 + part,
        [ZIP] = index % 2 * count + part * count / 2 + index / 2,
    };
    *ret = joined_lane(m, word, sources[field(word, 12, 2)], count, size);
    return field(word, 12, 2) != 0;
}

MODEL(permute) {
    each_lane(m, word, LANE_SIZE, permuted_lane);
}

static bool extracted_byte(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    unsigned count = lane_count(word, 1), start = field(word, 11, 4);
    *ret = joined_lane(m, word, start + index, count, 1);
    return start < count;
}

MODEL(extract_bytes) {
    each_lane(m, word, 1, extracted_byte);
}

static bool looked_up_byte(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    unsigned place = lane(m, RM, index, 1), last_register = field(word, 13, 2);
    if (place / 16 <= last_register)
        *ret = lane(m, RN + place / 16, place % 16, 1);
    else
        *ret = bit(word, 12) ? lane(m, RD, index, 1) : 0;
    return true;
}

MODEL(look_up) {
    each_lane(m, word, 1, looked_up_byte);
}

static bool reversed_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    unsigned size = LANE_SIZE, group = 8U >> (bit(word, 12) << 1 | IS_UNSIGNED);
    if (size >= group)
        return false;
    *ret = lane(m, RN, index ^ (group / size - 1), size);
    return true;
}

MODEL(reverse_lanes) {
    each_lane(m, word, LANE_SIZE, reversed_lane);
}

const struct form vector_move_forms[] = {
    FORM(0xbfe0f400, 0x0e000400, duplicate),
    FORM(0xffe0fc00, 0x5e000400, duplicate),
    FORM(0xffe0fc00, 0x4e001c00, insert),
    FORM(0xffe08400, 0x6e000400, insert),
    FORM(0xbfe0ec00, 0x0e002c00, move_from_lane),
    FORM(0x9ff80c00, 0x0f000400, packed_constant),
    FORM(0xbf208c00, 0x0e000800, permute),
    FORM(0xbfe08400, 0x2e000000, extract_bytes),
    FORM(0xbfe08c00, 0x0e000000, look_up),
    FORM(0x9f3fec00, 0x0e200800, reverse_lanes),
    {0},
};
