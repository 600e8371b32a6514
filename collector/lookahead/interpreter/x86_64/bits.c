// Models of instructions that test, count, extract and reorder bits.
#include "collector/lookahead/interpreter/x86_64/models.h"

static uint32_t flag_if(bool condition, uint32_t flag) {
    return condition ? flag : 0;
}

// For instructions that define only the flags `defined`.
static uint32_t only(uint32_t defined, uint32_t flags) {
    return flags | UNKNOWN_FLAGS(STATUS_FLAGS & ~defined);
}

// The flags of the BMI instructions.
static uint64_t with_flags(unsigned size, uint64_t result, bool carry, uint32_t *flags) {
    result = truncate_to(size, result);
    *flags = only(FLAG_ZERO | FLAG_SIGN | FLAG_CARRY | FLAG_OVERFLOW,
                  flag_if(!result, FLAG_ZERO) | flag_if(sign_extend(size, result) < 0, FLAG_SIGN) |
                      flag_if(carry, FLAG_CARRY));
    return result;
}

static uint64_t with_count_flags(uint64_t count, uint64_t source, uint32_t *flags) {
    *flags =
        only(FLAG_ZERO | FLAG_CARRY, flag_if(!count, FLAG_ZERO) | flag_if(!source, FLAG_CARRY));
    return count;
}

ARITHMETIC(tzcnt) {
    return with_count_flags(a ? (unsigned)__builtin_ctzll(a) : 8 * size, a, flags);
}

ARITHMETIC(lzcnt) {
    return with_count_flags(a ? __builtin_clzll(a) - (64 - 8 * size) : 8 * size, a, flags);
}

ARITHMETIC(popcnt) {
    *flags = flag_if(!a, FLAG_ZERO);
    return __builtin_popcountll(a);
}

ARITHMETIC(andn) {
    return with_flags(size, ~a & b, false, flags);
}

ARITHMETIC(blsi) {
    return with_flags(size, a & -a, a != 0, flags);
}

ARITHMETIC(blsr) {
    return with_flags(size, a & (a - 1), a == 0, flags);
}

ARITHMETIC(blsmsk) {
    return with_flags(size, a ^ (a - 1), a == 0, flags);
}

ARITHMETIC(bzhi) {
    return with_flags(size, a & low_bits(b & 0xff), (b & 0xff) >= 8 * size, flags);
}

ARITHMETIC(bextr) {
    uint64_t result = (b & 0xff) < 64 ? a >> (b & 0xff) & low_bits(b >> 8 & 0xff) : 0;
    *flags = only(FLAG_ZERO | FLAG_CARRY | FLAG_OVERFLOW, flag_if(!result, FLAG_ZERO));
    return result;
}

ARITHMETIC(pdep) {
    uint64_t result = 0;
    for (; b; b &= b - 1, a >>= 1)
        result |= a & 1 ? b & -b : 0;
    return result;
}

ARITHMETIC(pext) {
    uint64_t result = 0;
    for (uint64_t bit = 1; b; b &= b - 1, bit <<= 1)
        result |= a & b & -b ? bit : 0;
    return result;
}

ARITHMETIC(swap) {
    return __builtin_bswap64(a) >> (64 - 8 * size);
}

enum { KEEPS_FLAGS = 1 };

// The first operand from the one or two after it.
MODEL(derive) {
    struct value a = read_operand(m, in, 1), b = read_operand(m, in, 2);
    uint32_t flags = m->flags;
    uint64_t result =
        ((arithmetic *)in->model->function)(in->operands[0].size, a.bits, b.bits, &flags);
    write_operand(m, in, 0, derived(result, a.unknown || b.unknown));
    if (in->model->variant != KEEPS_FLAGS)
        set_flags(m, flags, a.unknown || b.unknown);
}

MODEL(swap_bytes) {
    struct value a = read_operand(m, in, 0);
    unsigned size = in->operands[0].size;
    write_operand(m, in, 0, derived(compute_swap(size, a.bits, 0, NULL), a.unknown || size == 2));
}

// bsf and bsr. Without a set bit, every CPU keeps the destination, and compilers rely on it; they
// differ on whether its upper half is cleared.
MODEL(scan) {
    struct value a = read_operand(m, in, 1);
    unsigned number = in->operands[0].number;
    set_flags(m, only(FLAG_ZERO, flag_if(!a.bits, FLAG_ZERO)), a.unknown);
    if (a.unknown) {
        write_register(m, number, 8, derived(0, true));
    } else if (a.bits) {
        write_operand(m, in, 0,
                      known(in->mnemonic == ZYDIS_MNEMONIC_BSF ? __builtin_ctzll(a.bits)
                                                               : 63 - __builtin_clzll(a.bits)));
    } else if (in->operands[0].size == 4 && m->registers[number] >> 32) {
        struct value old = read_register(m, number, 8);
        write_register(m, number, 8, (struct value){old.bits, old.unknown | 0xf0});
    }
}

// bt, bts, btr and btc. A bit number in a register can reach any distance from the address.
MODEL(test_bit) {
    unsigned size = in->operands[0].size;
    bool is_memory = in->operands[0].kind == OPERAND_MEMORY;
    struct value number = read_operand(m, in, 1), address = operand_address(m, in);
    if (in->operands[1].kind == OPERAND_REGISTER) {
        address.bits += (sign_extend(size, number.bits) >> 3) & -(int64_t)size;
        address.unknown |= number.unknown;
    }
    struct value a = is_memory ? load_value(m, address, size) : read_operand(m, in, 0);
    compute_bt(size, a.bits, number.bits, &m->flags);
    if (a.unknown || number.unknown)
        m->flags |= UNKNOWN_FLAGS(FLAG_CARRY);
    uint64_t bit = UINT64_C(1) << (number.bits & (8 * size - 1));
    switch (in->mnemonic) {
    case ZYDIS_MNEMONIC_BTS:
        a.bits |= bit;
        break;
    case ZYDIS_MNEMONIC_BTR:
        a.bits &= ~bit;
        break;
    case ZYDIS_MNEMONIC_BTC:
        a.bits ^= bit;
        break;
    default:
        return;
    }
    a = derived(a.bits, a.unknown || number.unknown);
    if (is_memory)
        store_value(m, address, size, a);
    else
        write_operand(m, in, 0, a);
}

// shld and shrd.
MODEL(shift_pair) {
    unsigned size = in->operands[0].size;
    struct value a = read_operand(m, in, 0), b = read_operand(m, in, 1), c = read_operand(m, in, 2);
    unsigned count = shift_count(size, c.bits);
    bool is_unknown = a.unknown || b.unknown || c.unknown || count >= 8 * size;
    if (count && !is_unknown) {
        bool is_left = in->mnemonic == ZYDIS_MNEMONIC_SHLD;
        bool carry = a.bits >> (is_left ? 8 * size - count : count - 1) & 1;
        uint64_t old = a.bits;
        a.bits = is_left ? old << count | b.bits >> (8 * size - count)
                         : old >> count | b.bits << (8 * size - count);
        compute_test(size, a.bits, a.bits, &m->flags);
        m->flags |= flag_if(carry, FLAG_CARRY) |
                    flag_if(sign_extend(size, old ^ a.bits) < 0, FLAG_OVERFLOW) |
                    flag_if(count > 1, UNKNOWN_FLAGS(FLAG_OVERFLOW));
    }
    set_flags(m, m->flags, is_unknown);
    write_operand(m, in, 0, derived(a.bits, is_unknown));
}

// rcl and rcr.
MODEL(rotate_through_carry) {
    unsigned size = in->operands[0].size, top = 8 * size - 1;
    struct value a = read_operand(m, in, 0), b = read_operand(m, in, 1);
    bool is_unknown = a.unknown || b.unknown || m->flags & UNKNOWN_FLAGS(FLAG_CARRY);
    bool carry = m->flags & FLAG_CARRY, is_left = in->mnemonic == ZYDIS_MNEMONIC_RCL;
    unsigned count = shift_count(size, b.bits);
    uint64_t bits = a.bits;
    for (unsigned i = 0; i < count; i++) {
        bool out = bits >> (is_left ? top : 0) & 1;
        bits = is_left ? bits << 1 | carry : bits >> 1 | (uint64_t)carry << top;
        carry = out;
    }
    uint32_t flags = flag_if(carry, FLAG_CARRY) |
                     flag_if((bits ^ a.bits) >> top & 1, FLAG_OVERFLOW) |
                     flag_if(count > 1, UNKNOWN_FLAGS(FLAG_OVERFLOW)) |
                     flag_if(is_unknown, UNKNOWN_FLAGS(STATUS_FLAGS));
    if (count || is_unknown)
        m->flags = merge_flags(m->flags, flags, FLAG_CARRY | FLAG_OVERFLOW);
    write_operand(m, in, 0, derived(bits, is_unknown));
}

MODEL(checksum) {
    struct value a = read_register(m, in->operands[0].number, 4), b = read_operand(m, in, 1);
    uint32_t sum = a.bits;
    for (unsigned i = 0; i < in->operands[1].size; i++)
        __asm__("crc32b %1, %0" : "+r"(sum) : "r"((uint8_t)(b.bits >> 8 * i)));
    write_register(m, in->operands[0].number, 4, derived(sum, a.unknown || b.unknown));
}

#define DERIVATION(name, function, variant) ROW(name, derive, variant, FUNCTION(function))

// clang-format off
const struct model bit_models[] = {
    // Older CPUs run these two as bsf and bsr.
    ROW(TZCNT, derive, 0, FUNCTION(compute_tzcnt), HOST_AVX2),
    ROW(LZCNT, derive, 0, FUNCTION(compute_lzcnt), HOST_AVX2),
    DERIVATION(POPCNT, compute_popcnt, 0),
    DERIVATION(ANDN, compute_andn, 0),
    DERIVATION(BLSI, compute_blsi, 0),
    DERIVATION(BLSR, compute_blsr, 0),
    DERIVATION(BLSMSK, compute_blsmsk, 0),
    DERIVATION(BZHI, compute_bzhi, 0),
    DERIVATION(BEXTR, compute_bextr, 0),
    DERIVATION(PDEP, compute_pdep, KEEPS_FLAGS),
    DERIVATION(PEXT, compute_pext, KEEPS_FLAGS),
    DERIVATION(SHLX, compute_shl, KEEPS_FLAGS),
    DERIVATION(SHRX, compute_shr, KEEPS_FLAGS),
    DERIVATION(SARX, compute_sar, KEEPS_FLAGS),
    DERIVATION(RORX, compute_ror, KEEPS_FLAGS),
    DERIVATION(MOVBE, compute_swap, KEEPS_FLAGS),
    ROW(BSWAP, swap_bytes),
    ROW(BSF, scan), ROW(BSR, scan),
    ROW(BT, test_bit), ROW(BTS, test_bit), ROW(BTR, test_bit), ROW(BTC, test_bit),
    ROW(SHLD, shift_pair), ROW(SHRD, shift_pair),
    ROW(RCL, rotate_through_carry), ROW(RCR, rotate_through_carry),
    ROW(CRC32, checksum, .feature = HOST_SSE4),
    {0},
};
// clang-format on
