// Models of the instructions on general registers.
#include "collector/lookahead/interpreter/aarch64/models.h"

#define SUBTRACTS bit(word, 30)
#define SETS_FLAGS bit(word, 29)

enum shift { SHIFT_LEFT, SHIFT_RIGHT, SHIFT_SIGNED, SHIFT_ROTATE };

static uint64_t shifted(uint64_t value, enum shift kind, unsigned amount, unsigned bits) {
    switch (kind) {
    case SHIFT_LEFT:
        return value << amount & low_bits(bits);
    case SHIFT_RIGHT:
        return value >> amount;
    case SHIFT_SIGNED:
        return (uint64_t)(sign_extend(value, bits) >> amount) & low_bits(bits);
    default:
        return amount ? (value >> amount | value << (bits - amount)) & low_bits(bits) : value;
    }
}

static unsigned sign_and_zero(uint64_t result, unsigned bits) {
    return (result >> (bits - 1) & 1) << 3 | !result << 2;
}

static void set_integer_flags(machine *m, unsigned nzcv) {
    set_flags(m, nzcv);
    m->cpu.flags_origin = m->cpu.pc;
}

static uint64_t add_with_carry(machine *m, uint32_t word, uint64_t a, uint64_t b, bool carry) {
    unsigned bits = WIDTH;
    b = (SUBTRACTS ? ~b : b) & low_bits(bits);
    unsigned __int128 sum = (unsigned __int128)a + b + carry;
    uint64_t result = (uint64_t)sum & low_bits(bits);
    bool overflows = ((a ^ result) & (b ^ result)) >> (bits - 1) & 1;
    if (SETS_FLAGS)
        set_integer_flags(m,
                          sign_and_zero(result, bits) | (unsigned)(sum >> bits) << 1 | overflows);
    return result;
}

// With an immediate or an extended register, number 31 is the stack pointer.
static void add_to_pointer(machine *m, uint32_t word, uint64_t operand) {
    uint64_t result = add_with_carry(m, word, get_or_sp(m, RN, WIDTH), operand, SUBTRACTS);
    if (SETS_FLAGS)
        set(m, RD, WIDTH, result);
    else
        set_or_sp(m, RD, WIDTH, result);
}

MODEL(add_immediate) {
    add_to_pointer(m, word, field(word, 10, 12) << 12 * bit(word, 22));
}

MODEL(add_extended) {
    unsigned bits = MIN(8U << field(word, 13, 2), WIDTH), amount = field(word, 10, 3);
    if (amount > 4)
        refuse(m, word);
    add_to_pointer(m, word, extend(get(m, RM, bits), bits, bit(word, 15)) << amount);
}

static uint64_t shifted_operand(machine *m, uint32_t word) {
    unsigned amount = field(word, 10, 6);
    if (amount >= WIDTH)
        refuse(m, word);
    return shifted(get(m, RM, WIDTH), field(word, 22, 2), amount, WIDTH);
}

MODEL(add_shifted) {
    if (field(word, 22, 2) == SHIFT_ROTATE)
        refuse(m, word);
    uint64_t operand = shifted_operand(m, word);
    set(m, RD, WIDTH, add_with_carry(m, word, get(m, RN, WIDTH), operand, SUBTRACTS));
}

MODEL(add_carry) {
    bool carry = bit(get_flags(m), 1);
    set(m, RD, WIDTH, add_with_carry(m, word, get(m, RN, WIDTH), get(m, RM, WIDTH), carry));
}

MODEL(compare_if) {
    uint64_t origin = m->cpu.flags_origin;
    if (condition_holds(m, field(word, 12, 4)))
        add_with_carry(m, word, get(m, RN, WIDTH), bit(word, 11) ? RM : get(m, RM, WIDTH),
                       SUBTRACTS);
    else
        set_flags(m, field(word, 0, 4));
    m->cpu.flags_origin = origin;
}

MODEL(select_register) {
    if (condition_holds(m, field(word, 12, 4))) {
        set(m, RD, WIDTH, get(m, RN, WIDTH));
        return;
    }
    uint64_t value = get(m, RM, WIDTH);
    set(m, RD, WIDTH, (bit(word, 30) ? ~value : value) + bit(word, 10));
}

enum logic { LOGIC_AND, LOGIC_OR, LOGIC_XOR, LOGIC_TEST };
#define LOGIC field(word, 29, 2)

static uint64_t combine(machine *m, uint32_t word, uint64_t b) {
    uint64_t a = get(m, RN, WIDTH);
    uint64_t result = LOGIC == LOGIC_OR ? a | b : LOGIC == LOGIC_XOR ? a ^ b : a & b;
    if (LOGIC == LOGIC_TEST)
        set_integer_flags(m, sign_and_zero(result, WIDTH));
    return result;
}

MODEL(logic_shifted) {
    uint64_t operand = shifted_operand(m, word);
    set(m, RD, WIDTH, combine(m, word, bit(word, 21) ? ~operand : operand));
}

// The immediate is a rotated run of ones, repeated in elements of 2 to 64 bits.
MODEL(logic_immediate) {
    unsigned size_code = bit(word, 22) << 6 | field(~word, 10, 6);
    unsigned size = 1U << (g_bit_storage(size_code) - 1), ones = field(word, 10, 6) % size + 1;
    if (size > WIDTH || ones == size)
        refuse(m, word);
    uint64_t element = shifted(low_bits(ones), SHIFT_ROTATE, field(word, 16, 6) % size, size);
    uint64_t result = combine(m, word, element * (low_bits(WIDTH) / low_bits(size)));
    if (LOGIC == LOGIC_TEST)
        set(m, RD, WIDTH, result);
    else
        set_or_sp(m, RD, WIDTH, result);
}

MODEL(move_wide) {
    enum { INVERTED, RESERVED, ZEROING, KEEPING };
    unsigned kind = field(word, 29, 2), place = 16 * field(word, 21, 2);
    if (kind == RESERVED || place >= WIDTH)
        refuse(m, word);
    uint64_t value = (uint64_t)field(word, 5, 16) << place;
    if (kind == KEEPING)
        value |= get(m, RD, WIDTH) & ~(low_bits(16) << place);
    set(m, RD, WIDTH, kind == INVERTED ? ~value : value);
}

MODEL(relative_address) {
    uint64_t offset = signed_field(word, 5, 19) << 2 | field(word, 29, 2);
    bool is_page = bit(word, 31);
    set(m, RD, 64, is_page ? (m->cpu.pc & ~low_bits(12)) + (offset << 12) : m->cpu.pc + offset);
}

MODEL(move_bit_field) {
    enum { SIGNED, INSERTING, UNSIGNED, RESERVED };
    unsigned kind = field(word, 29, 2), rotation = field(word, 16, 6), top = field(word, 10, 6);
    if (kind == RESERVED || bit(word, 22) != bit(word, 31) || MAX(rotation, top) >= WIDTH)
        refuse(m, word);
    unsigned from = top >= rotation ? rotation : 0, to = top >= rotation ? 0 : WIDTH - rotation;
    unsigned width = top + 1 - from;
    uint64_t value = extend(get(m, RN, (top | 7) + 1) >> from, width, kind == SIGNED) << to;
    if (kind == INSERTING)
        value |= get(m, RD, WIDTH) & ~(low_bits(width) << to);
    set(m, RD, WIDTH, value);
}

MODEL(extract) {
    unsigned amount = field(word, 10, 6);
    if (bit(word, 22) != bit(word, 31) || amount >= WIDTH)
        refuse(m, word);
    unsigned __int128 both = (unsigned __int128)get(m, RN, WIDTH) << WIDTH | get(m, RM, WIDTH);
    set(m, RD, WIDTH, (uint64_t)(both >> amount));
}

MODEL(shift_by_register) {
    unsigned amount = get(m, RM, 8) % WIDTH;
    set(m, RD, WIDTH, shifted(get(m, RN, WIDTH), field(word, 10, 2), amount, WIDTH));
}

MODEL(divide) {
    bool is_signed = bit(word, 10);
    uint64_t a = extend(get(m, RN, WIDTH), WIDTH, is_signed);
    uint64_t b = extend(get(m, RM, WIDTH), WIDTH, is_signed), quotient = 0;
    if (b && !is_signed)
        quotient = a / b;
    else if (b)
        quotient = b == UINT64_MAX ? -a : (uint64_t)((int64_t)a / (int64_t)b);
    m->run.slow_work += WORK_PER_DIVISION;
    set(m, RD, WIDTH, quotient);
}

static void accumulate(machine *m, uint32_t word, uint64_t product) {
    set(m, RD, WIDTH, get(m, RA, WIDTH) + (bit(word, 15) ? -product : product));
}

MODEL(multiply) {
    accumulate(m, word, get(m, RN, WIDTH) * get(m, RM, WIDTH));
}

MODEL(multiply_long) {
    bool is_signed = !bit(word, 23);
    uint64_t a = extend(get(m, RN, 32), 32, is_signed), b = extend(get(m, RM, 32), 32, is_signed);
    accumulate(m, word, a * b);
}

MODEL(multiply_high) {
    uint64_t a = get(m, RN, 64), b = get(m, RM, 64);
    unsigned __int128 product = bit(word, 23)
                                    ? (unsigned __int128)a * b
                                    : (unsigned __int128)((__int128)(int64_t)a * (int64_t)b);
    set(m, RD, 64, (uint64_t)(product >> 64));
}

MODEL(checksum) {
    unsigned bits = 8U << field(word, 10, 2);
    if ((bits == 64) != bit(word, 31))
        refuse(m, word);
    uint64_t polynomial = bit(word, 12) ? 0x82f63b78 : 0xedb88320;
    uint64_t state = get(m, RN, 32) ^ get(m, RM, bits);
    for (unsigned i = 0; i < bits; i++)
        state = state >> 1 ^ (state & 1 ? polynomial : 0);
    set(m, RD, 32, state);
}

MODEL(reverse) {
    unsigned kind = field(word, 10, 2), group = 8U << kind;
    uint64_t value = get(m, RN, WIDTH), result = 0;
    if (group > WIDTH)
        refuse(m, word);
    if (!kind) {
        __asm__("rbit %0, %1" : "=r"(result) : "r"(value << (64 - WIDTH)));
    } else {
        for (unsigned start = 0; start < WIDTH; start += group)
            result |= __builtin_bswap64(value >> start) >> (64 - group) << start;
    }
    set(m, RD, WIDTH, result);
}

MODEL(count_leading) {
    uint64_t value = get(m, RN, WIDTH);
    set(m, RD, WIDTH, leading_bits(value, WIDTH, bit(word, 10)));
}

const struct form integer_forms[] = {
    FORM(0x1f800000, 0x11000000, add_immediate),
    FORM(0x1f200000, 0x0b000000, add_shifted),
    FORM(0x1fe00000, 0x0b200000, add_extended),
    FORM(0x1fe0fc00, 0x1a000000, add_carry),
    FORM(0x3fe00410, 0x3a400000, compare_if),
    FORM(0x3fe00800, 0x1a800000, select_register),
    FORM(0x1f000000, 0x0a000000, logic_shifted),
    FORM(0x1f800000, 0x12000000, logic_immediate),
    FORM(0x1f800000, 0x12800000, move_wide),
    FORM(0x1f000000, 0x10000000, relative_address),
    FORM(0x1f800000, 0x13000000, move_bit_field),
    FORM(0x7fa00000, 0x13800000, extract),
    FORM(0x7fe0f000, 0x1ac02000, shift_by_register),
    FORM(0x7fe0f800, 0x1ac00800, divide),
    FORM(0x7fe00000, 0x1b000000, multiply),
    FORM(0xff600000, 0x9b200000, multiply_long),
    FORM(0xff60fc00, 0x9b407c00, multiply_high),
    FORM(0x7fe0e000, 0x1ac04000, checksum),
    FORM(0x7ffff000, 0x5ac00000, reverse),
    FORM(0x7ffff800, 0x5ac01000, count_leading),
    {0},
};
