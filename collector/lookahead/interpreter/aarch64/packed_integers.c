// Models of Advanced SIMD's arithmetic on integers, and of its scalar forms.
#include "collector/lookahead/interpreter/aarch64/models.h"

typedef __int128 wide;

static uint64_t all_if(bool holds) {
    return holds ? UINT64_MAX : 0;
}

// A lane as a number, signed or not as U says.
static wide number_of(uint32_t word, uint64_t value, unsigned size) {
    return IS_UNSIGNED ? (wide)value : sign_extend(value, 8 * size);
}

static wide number(machine *m, uint32_t word, unsigned vector, unsigned index, unsigned size) {
    return number_of(word, lane(m, vector, index, size), size);
}

static uint64_t saturated(uint32_t word, wide value, unsigned size) {
    wide greatest = low_bits(8 * size - !IS_UNSIGNED), least = IS_UNSIGNED ? 0 : -greatest - 1;
    return (uint64_t)CLAMP(value, least, greatest);
}

static uint64_t shifted_either_way(wide value, int amount) {
    if (amount >= 0)
        return amount < 64 ? (uint64_t)value << amount : 0;
    return (uint64_t)(value >> MIN(-amount, 64));
}

// Most instructions have no lanes of 8 bytes, and those that do are the ones with scalar forms.
static bool fits(uint32_t word, unsigned size, bool has_large_lanes) {
    return IS_SCALAR ? has_large_lanes && size == 8 : has_large_lanes || size < 8;
}

static bool binary_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    enum { MAXP = 0x14, WITH_LARGE_LANES = 0x8301e2 };
    unsigned size = LANE_SIZE, count = lane_count(word, size), opcode = field(word, 11, 5);
    bool is_pairwise = opcode >= MAXP;
    unsigned first = is_pairwise ? 2 * index : index, second = first + (is_pairwise ? 1 : count);
    wide a = number_of(word, joined_lane(m, word, first, count, size), size);
    wide b = number_of(word, joined_lane(m, word, second, count, size), size);
    uint64_t product = (uint64_t)a * (uint64_t)b;
    bool exists = fits(word, size, bit(WITH_LARGE_LANES, opcode)) && !(IS_SCALAR && is_pairwise);
    // clang-format off
    switch (opcode) {
    case 0x00: *ret = (a + b) >> 1; return exists;                           // hadd
    case 0x01: *ret = saturated(word, a + b, size); return exists;           // qadd
    case 0x02: *ret = (a + b + 1) >> 1; return exists;                       // rhadd
    case 0x05: *ret = saturated(word, a - b, size); return exists;           // qsub
    case 0x06: *ret = all_if(a > b); return exists;                          // cmgt, cmhi
    case 0x07: *ret = all_if(a >= b); return exists;                         // cmge, cmhs
    case 0x08: *ret = shifted_either_way(a, (int8_t)b); return exists;       // shl
    case 0x0c: case MAXP: *ret = MAX(a, b); return exists;
    case 0x0d: case MAXP + 1: *ret = MIN(a, b); return exists;
    case 0x0e: *ret = ABS(a - b); return exists;                             // abd
    case 0x10: *ret = IS_UNSIGNED ? a - b : a + b; return exists;
    case 0x11: *ret = all_if(IS_UNSIGNED ? a == b : (a & b) != 0); return exists; // cmeq, cmtst
    case 0x12: *ret = lane(m, RD, index, size) + (IS_UNSIGNED ? -product : product); return exists;
    case 0x13: *ret = product; return exists && !IS_UNSIGNED;
    case 0x17: *ret = a + b; return exists && !IS_UNSIGNED;                  // addp
    default: return false;
    }
    // clang-format on
}

static bool logic_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    enum { AND, BIC, ORR, ORN, EOR, BSL, BIT, BIF };
    unsigned operation = IS_UNSIGNED << 2 | field(word, 22, 2);
    uint64_t a = lane(m, RN, index, 1), b = lane(m, RM, index, 1);
    uint64_t old = operation >= BSL ? lane(m, RD, index, 1) : 0;
    const uint64_t results[] = {
        [AND] = a & b,
        [BIC] = a & ~b,
        [ORR] = a | b,
        [ORN] = a | ~b,
        [EOR] = a ^ b,
        [BSL] = (a & old) | (b & ~old),
        [BIT] = (a & b) | (old & ~b),
        [BIF] = (a & ~b) | (old & b),
    };
    if (operation == EOR && RN == RM)
        m->is_tainted = false;
    *ret = results[operation];
    return true;
}

static bool unary_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    unsigned size = LANE_SIZE, opcode = field(word, 12, 5);
    uint64_t bits = lane(m, RN, index, size);
    int64_t a = sign_extend(bits, 8 * size);
    bool exists = fits(word, size, opcode >= 0x08);
    // clang-format off
    switch (opcode) {
    case 0x04: *ret = leading_bits(bits, 8 * size, !IS_UNSIGNED); return exists;
    case 0x05: *ret = IS_UNSIGNED ? ~bits : (uint64_t)__builtin_popcountll(bits);
               return exists && size == 1;
    case 0x08: *ret = all_if(IS_UNSIGNED ? a >= 0 : a > 0); return exists;
    case 0x09: *ret = all_if(IS_UNSIGNED ? a <= 0 : a == 0); return exists;
    case 0x0a: *ret = all_if(a < 0); return exists && !IS_UNSIGNED;
    case 0x0b: *ret = IS_UNSIGNED || a < 0 ? -bits : bits; return exists; // neg, abs
    default: return false;
    }
    // clang-format on
}

static bool long_pair_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    unsigned size = LANE_SIZE;
    *ret = number(m, word, RN, 2 * index, size) + number(m, word, RN, 2 * index + 1, size);
    if (bit(word, 14))
        *ret += lane(m, RD, index, 2 * size);
    return true;
}

static bool long_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    enum { ADDL, ADDW, SUBL, SUBW, ABAL = 5, ABDL = 7, MLAL, MLSL = 10, MULL = 12 };
    unsigned size = LANE_SIZE, opcode = field(word, 12, 4), narrow = IS_FULL * 8 / size + index;
    wide a = opcode == ADDW || opcode == SUBW ? number(m, word, RN, index, 2 * size)
                                              : number(m, word, RN, narrow, size);
    wide b = number(m, word, RM, narrow, size);
    // clang-format off
    switch (opcode) {
    case ADDL: case ADDW: *ret = a + b; return true;
    case SUBL: case SUBW: *ret = a - b; return true;
    case ABAL: *ret = lane(m, RD, index, 2 * size) + ABS(a - b); return true;
    case ABDL: *ret = ABS(a - b); return true;
    case MLAL: *ret = lane(m, RD, index, 2 * size) + a * b; return true;
    case MLSL: *ret = lane(m, RD, index, 2 * size) - a * b; return true;
    case MULL: *ret = a * b; return true;
    default: return false;
    }
    // clang-format on
}

static bool high_half_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    unsigned size = LANE_SIZE;
    uint64_t a = lane(m, RN, index, 2 * size), b = lane(m, RM, index, 2 * size);
    *ret = (bit(word, 13) ? a - b : a + b) >> 8 * size;
    return true;
}

static bool low_half_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    *ret = lane(m, RN, 2 * index, LANE_SIZE);
    return true;
}

// `size` is that of the narrow lanes, of which none has 8 bytes.
static void widen(machine *m, uint32_t word, unsigned size, unsigned bytes, lane_model *model) {
    unsigned count = size < 8 ? bytes / (2 * size) : 0;
    fill_lanes(m, word, (struct vector){0}, 0, count, 2 * size, model);
}

static void narrow(machine *m, uint32_t word, unsigned size, lane_model *model) {
    unsigned count = size < 8 ? 8 / size : 0;
    fill_lanes(m, word, narrowing_start(m, word), IS_FULL * count, count, size, model);
}

MODEL(packed_binary) {
    each_lane(m, word, LANE_SIZE, binary_lane);
}

MODEL(packed_logic) {
    each_lane(m, word, 1, logic_lane);
}

MODEL(packed_unary) {
    each_lane(m, word, LANE_SIZE, unary_lane);
}

MODEL(add_long_pairs) {
    widen(m, word, LANE_SIZE, 8U << IS_FULL, long_pair_lane);
}

MODEL(packed_long) {
    widen(m, word, LANE_SIZE, 16, long_lane);
}

MODEL(add_high_halves) {
    narrow(m, word, LANE_SIZE, high_half_lane);
}

MODEL(take_low_halves) {
    narrow(m, word, LANE_SIZE, low_half_lane);
}

MODEL(reduce) {
    enum { ADDLV = 0x03, MAXV = 0x0a, MINV = 0x1a, ADDV = 0x1b };
    unsigned size = LANE_SIZE, count = lane_count(word, size), opcode = field(word, 12, 5);
    bool exists =
        opcode == ADDLV || opcode == MAXV || opcode == MINV || (opcode == ADDV && !IS_UNSIGNED);
    if (!exists || count < 4) {
        forget_vector(m, word);
        return;
    }
    wide result = number(m, word, RN, 0, size);
    for (unsigned i = 1; i < count; i++) {
        wide a = number(m, word, RN, i, size);
        result = opcode == MAXV ? MAX(result, a) : opcode == MINV ? MIN(result, a) : result + a;
    }
    set_scalar(m, RD, opcode == ADDLV ? 2 * size : size, (uint64_t)result);
}

MODEL(add_pair) {
    set_scalar(m, RD, 8, lane(m, RN, 0, 8) + lane(m, RN, 1, 8));
}

// The highest set bit of a shift's immediate gives the size of the lanes.
#define SHIFT_CODE field(word, 16, 7)
#define SHIFT_SIZE (1U << (g_bit_storage(SHIFT_CODE / 8) - 1))

static bool shifted_lane(machine *m, uint32_t word, unsigned index, uint64_t *ret) {
    enum { SHR = 0x00, SRA = 0x02, SRI = 0x08, SHL = 0x0a, SHRN = 0x10, SHLL = 0x14 };
    unsigned size = SHIFT_SIZE, bits = 8 * size, opcode = field(word, 11, 5);
    unsigned left = SHIFT_CODE - bits, right = 2 * bits - SHIFT_CODE;
    bool exists = SHIFT_CODE >= 8 && fits(word, size, true);
    switch (opcode) {
    case SHR:
    case SRA:
        *ret = number(m, word, RN, index, size) >> right;
        *ret += opcode == SRA ? lane(m, RD, index, size) : 0;
        return exists;
    case SRI:
        *ret = (wide)lane(m, RN, index, size) >> right;
        *ret |= lane(m, RD, index, size) & ~low_bits(bits - right);
        return exists && IS_UNSIGNED;
    case SHL: // Or sli.
        *ret = lane(m, RN, index, size) << (left % 64);
        *ret |= IS_UNSIGNED ? lane(m, RD, index, size) & low_bits(left) : 0;
        return exists;
    case SHRN:
        if (IS_SCALAR || IS_UNSIGNED)
            return false;
        *ret = lane(m, RN, index, 2 * size) >> right;
        return exists;
    case SHLL:
        if (IS_SCALAR)
            return false;
        *ret = (uint64_t)number(m, word, RN, IS_FULL * 8 / size + index, size) << (left % 64);
        return exists;
    default:
        return false;
    }
}

MODEL(packed_shift) {
    each_lane(m, word, SHIFT_SIZE, shifted_lane);
}

MODEL(shift_narrow) {
    narrow(m, word, SHIFT_SIZE, shifted_lane);
}

MODEL(shift_long) {
    widen(m, word, SHIFT_SIZE, 16, shifted_lane);
}

const struct form packed_integer_forms[] = {
    FORM(0x9f20fc00, 0x0e201c00, packed_logic),    FORM(0x9f200400, 0x0e200400, packed_binary),
    FORM(0xdf200400, 0x5e200400, packed_binary),   FORM(0x9f3fbc00, 0x0e202800, add_long_pairs),
    FORM(0xbf3ffc00, 0x0e212800, take_low_halves), FORM(0x9f3f0c00, 0x0e200800, packed_unary),
    FORM(0xdf3f0c00, 0x5e200800, packed_unary),    FORM(0xbf20dc00, 0x0e204000, add_high_halves),
    FORM(0x9f200c00, 0x0e200000, packed_long),     FORM(0x9f3e0c00, 0x0e300800, reduce),
    FORM(0xfffffc00, 0x5ef1b800, add_pair),        FORM(0xbf80fc00, 0x0f008400, shift_narrow),
    FORM(0x9f80fc00, 0x0f00a400, shift_long),      FORM(0x9f808400, 0x0f000400, packed_shift),
    FORM(0xdf808400, 0x5f000400, packed_shift),    {0},
};
