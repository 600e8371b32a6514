// Models of integer moves and arithmetic.
#include "collector/lookahead/interpreter/x86_64/models.h"

enum {
    ONLY_FLAGS = 1,
    READS_CARRY = 2,
    CANCELS = 4,  // With the same register twice, its value does not matter.
    BYTEWISE = 8, // A byte of the result depends on the same byte of the operands.
};

MODEL(move) {
    write_operand(m, in, 0, read_operand(m, in, 1));
}

static struct value sign_extended(unsigned size, struct value value) {
    return (struct value){sign_extend(size, value.bits),
                          value.unknown | (value.unknown >> (size - 1) & 1 ? ~low_bits(size) : 0)};
}

MODEL(move_with_sign) {
    write_operand(m, in, 0, sign_extended(in->operands[1].size, read_operand(m, in, 1)));
}

MODEL(extend_accumulator) {
    write_register(m, RAX, in->size,
                   sign_extended(in->size / 2, read_register(m, RAX, in->size / 2)));
}

MODEL(spread_sign) {
    struct value a = read_register(m, RAX, in->size);
    write_register(m, RDX, in->size, derived(sign_extend(in->size, a.bits) >> 63, a.unknown));
}

MODEL(load_address) {
    write_operand(m, in, 0, effective_address(m, in));
}

static bool has_one_register_twice(const struct instruction *in) {
    return in->operands[0].kind == in->operands[1].kind &&
           in->operands[0].number == in->operands[1].number;
}

// The bytes of `value` that are known to be zero.
static uint8_t zero_bytes(struct value value) {
    uint8_t zeros = 0;
    for (unsigned i = 0; i < 8; i++)
        zeros |= !(value.bits >> 8 * i & 0xff) << i;
    return zeros & ~value.unknown;
}

// Applies a function of arithmetic.h. Flags that it leaves alone stay as they are.
static struct value compute(machine *m, const struct instruction *in, struct value a,
                            struct value b) {
    unsigned size = in->operands[0].size, variant = in->model->variant;
    arithmetic *function = (arithmetic *)in->model->function;
    uint8_t unknown = (a.unknown | b.unknown) & low_bits(size);
    if (unknown && (function == compute_and || function == compute_test))
        unknown &= ~(zero_bytes(a) | zero_bytes(b));
    if (variant & CANCELS && has_one_register_twice(in))
        unknown = 0;
    if (variant & READS_CARRY && m->flags & UNKNOWN_FLAGS(FLAG_CARRY))
        unknown = 0xff;
    uint64_t result = function(size, a.bits, b.bits, &m->flags);
    if (unknown && function != compute_not)
        m->flags |= UNKNOWN_FLAGS(STATUS_FLAGS);
    return variant & BYTEWISE ? (struct value){result, unknown} : derived(result, unknown);
}

// Also for one operand, and for imul with three.
MODEL(calculate) {
    unsigned first = in->operands[2].kind != OPERAND_NONE;
    struct value a = read_operand(m, in, first);
    struct value result = compute(m, in, a, read_operand(m, in, first + 1));
    if (!(in->model->variant & ONLY_FLAGS))
        write_operand(m, in, 0, result);
}

// Memory is written first, while its address stands.
static void write_pair(machine *m, const struct instruction *in, struct value first,
                       struct value second) {
    bool is_memory_first = in->operands[0].kind == OPERAND_MEMORY;
    write_operand(m, in, !is_memory_first, is_memory_first ? first : second);
    write_operand(m, in, is_memory_first, is_memory_first ? second : first);
}

MODEL(exchange) {
    write_pair(m, in, read_operand(m, in, 1), read_operand(m, in, 0));
}

MODEL(exchange_and_add) {
    struct value old = read_operand(m, in, 0);
    write_pair(m, in, compute(m, in, old, read_operand(m, in, 1)), old);
}

static bool is_zero_flag_set(machine *m) {
    if (m->flags & UNKNOWN_FLAGS(FLAG_ZERO))
        machine_stop(m, STOP_UNKNOWN_BRANCH, m->suspect);
    return m->flags & FLAG_ZERO;
}

MODEL(compare_and_exchange) {
    unsigned size = in->operands[0].size;
    struct value old = read_operand(m, in, 0);
    compute(m, in, read_register(m, RAX, size), old);
    if (is_zero_flag_set(m)) {
        write_operand(m, in, 0, read_operand(m, in, 1));
        return;
    }
    if (in->operands[0].kind == OPERAND_MEMORY)
        write_operand(m, in, 0, old);
    write_register(m, RAX, size, old);
}

MODEL(compare_and_exchange_pair) {
    unsigned size = in->model->variant;
    struct value addresses[2] = {operand_address(m, in), operand_address(m, in)}, old[2];
    addresses[1].bits += size;
    if (size == 8 && !addresses[0].unknown && addresses[0].bits % 16)
        machine_stop(m, STOP_FAULT, NULL);
    bool is_equal = true;
    for (unsigned i = 0; i < 2; i++) {
        struct value expected = read_register(m, i ? RDX : RAX, size);
        old[i] = load_value(m, addresses[i], size);
        if (old[i].unknown || expected.unknown)
            machine_stop(m, STOP_UNKNOWN_BRANCH, m->suspect);
        is_equal &= old[i].bits == expected.bits;
    }
    m->flags = merge_flags(m->flags, is_equal ? FLAG_ZERO : 0, FLAG_ZERO);
    for (unsigned i = 0; i < 2; i++) {
        store_value(m, addresses[i], size,
                    is_equal ? read_register(m, i ? RCX : RBX, size) : old[i]);
        if (!is_equal)
            write_register(m, i ? RDX : RAX, size, old[i]);
    }
}

// The halves of a double-width operand: ah and al for bytes, else in rdx and rax.
static void write_halves(machine *m, unsigned size, uint64_t high, uint64_t low, bool is_unknown) {
    if (size == 1) {
        write_register(m, RAX, 2, derived(high << 8 | (low & 0xff), is_unknown));
    } else {
        write_register(m, RAX, size, derived(low, is_unknown));
        write_register(m, RDX, size, derived(high, is_unknown));
    }
}

static unsigned __int128 widen(unsigned size, uint64_t value, bool is_signed) {
    return is_signed ? (unsigned __int128)sign_extend(size, value) : truncate_to(size, value);
}

MODEL(multiply) {
    if (in->count > 1) {
        calculate(m, in);
        return;
    }
    unsigned size = in->operands[0].size;
    bool is_signed = in->mnemonic == ZYDIS_MNEMONIC_IMUL;
    struct value a = read_register(m, RAX, size), b = read_operand(m, in, 0);
    unsigned __int128 product = widen(size, a.bits, is_signed) * widen(size, b.bits, is_signed);
    write_halves(m, size, product >> 8 * size, product, a.unknown || b.unknown);
    set_flags(m, multiplication_flags(product != widen(size, product, is_signed)),
              a.unknown || b.unknown);
}

MODEL(multiply_without_flags) {
    unsigned size = in->operands[0].size;
    struct value a = read_register(m, RDX, size), b = read_operand(m, in, 2);
    unsigned __int128 product = (unsigned __int128)a.bits * b.bits;
    write_operand(m, in, 1, derived(product, a.unknown || b.unknown));
    write_operand(m, in, 0, derived(product >> 8 * size, a.unknown || b.unknown));
}

MODEL(divide) {
    unsigned size = in->operands[0].size;
    bool is_signed = in->mnemonic == ZYDIS_MNEMONIC_IDIV;
    struct value operand = read_operand(m, in, 0), low = read_register(m, RAX, MAX(size, 2));
    struct value high = size == 1 ? known(low.bits >> 8) : read_register(m, RDX, size);
    set_flags(m, 0, true);
    if (operand.unknown || low.unknown || high.unknown) {
        write_halves(m, size, 0, 0, true);
        return;
    }
    unsigned __int128 divisor = widen(size, operand.bits, is_signed);
    unsigned __int128 dividend =
        widen(size, high.bits, is_signed) << 8 * size | truncate_to(size, low.bits);
    if (!divisor)
        machine_stop(m, STOP_FAULT, NULL);
    unsigned __int128 quotient = !is_signed ? dividend / divisor
                                 : (__int128)divisor == -1
                                     ? -dividend
                                     : (unsigned __int128)((__int128)dividend / (__int128)divisor);
    if (quotient != widen(size, quotient, is_signed))
        machine_stop(m, STOP_FAULT, NULL);
    write_halves(m, size, dividend - quotient * divisor, quotient, false);
}

// adcx and adox; the variant is the flag that carries.
MODEL(add_with_one_flag) {
    uint32_t flag = in->model->variant, flags = m->flags & flag ? FLAG_CARRY : 0;
    struct value a = read_operand(m, in, 0), b = read_operand(m, in, 1);
    bool is_unknown = a.unknown || b.unknown || m->flags & UNKNOWN_FLAGS(flag);
    uint64_t sum = compute_adc(in->operands[0].size, a.bits, b.bits, &flags);
    write_operand(m, in, 0, derived(sum, is_unknown));
    m->flags = merge_flags(
        m->flags, (flags & FLAG_CARRY ? flag : 0) | (is_unknown ? UNKNOWN_FLAGS(flag) : 0), flag);
}

MODEL(set_if) {
    unsigned condition = in->opcode & 15;
    uint64_t holds = condition_holds(condition, m->flags);
    write_operand(m, in, 0, derived(holds, !condition_is_known(condition, m->flags)));
}

MODEL(move_if) {
    unsigned condition = in->opcode & 15;
    struct value old = read_operand(m, in, 0), source = read_operand(m, in, 1);
    write_operand(m, in, 0,
                  !condition_is_known(condition, m->flags) ? derived(0, true)
                  : condition_holds(condition, m->flags)   ? source
                                                           : old);
}

#define CALCULATION(name, function, variant) ROW(name, calculate, variant, FUNCTION(function))
#define CONDITIONAL(suffix) ROW(SET##suffix, set_if), ROW(CMOV##suffix, move_if)

// clang-format off
const struct model integer_models[] = {
    ROW(MOV, move), ROW(MOVZX, move), ROW(MOVNTI, move),
    ROW(MOVSX, move_with_sign), ROW(MOVSXD, move_with_sign),
    ROW(CBW, extend_accumulator), ROW(CWDE, extend_accumulator), ROW(CDQE, extend_accumulator),
    ROW(CWD, spread_sign), ROW(CDQ, spread_sign), ROW(CQO, spread_sign),
    ROW(LEA, load_address),
    CALCULATION(ADD, compute_add, 0),
    CALCULATION(ADC, compute_adc, READS_CARRY),
    CALCULATION(SUB, compute_sub, CANCELS),
    CALCULATION(SBB, compute_sbb, READS_CARRY | CANCELS),
    CALCULATION(CMP, compute_cmp, ONLY_FLAGS),
    CALCULATION(AND, compute_and, BYTEWISE),
    CALCULATION(OR, compute_or, BYTEWISE),
    CALCULATION(XOR, compute_xor, BYTEWISE | CANCELS),
    CALCULATION(TEST, compute_test, ONLY_FLAGS),
    CALCULATION(NOT, compute_not, BYTEWISE),
    CALCULATION(NEG, compute_neg, 0),
    CALCULATION(INC, compute_inc, 0),
    CALCULATION(DEC, compute_dec, 0),
    CALCULATION(SHL, compute_shl, 0),
    CALCULATION(SHR, compute_shr, 0),
    CALCULATION(SAR, compute_sar, 0),
    CALCULATION(ROL, compute_rol, 0),
    CALCULATION(ROR, compute_ror, 0),
    ROW(XCHG, exchange),
    ROW(XADD, exchange_and_add, 0, FUNCTION(compute_add)),
    ROW(CMPXCHG, compare_and_exchange, 0, FUNCTION(compute_cmp)),
    ROW(CMPXCHG8B, compare_and_exchange_pair, 4),
    ROW(CMPXCHG16B, compare_and_exchange_pair, 8),
    ROW(MUL, multiply),
    ROW(IMUL, multiply, 0, FUNCTION(compute_imul)),
    ROW(MULX, multiply_without_flags),
    ROW(DIV, divide), ROW(IDIV, divide),
    ROW(ADCX, add_with_one_flag, FLAG_CARRY),
    ROW(ADOX, add_with_one_flag, FLAG_OVERFLOW),
    CONDITIONAL(O), CONDITIONAL(NO), CONDITIONAL(B), CONDITIONAL(NB),
    CONDITIONAL(Z), CONDITIONAL(NZ), CONDITIONAL(BE), CONDITIONAL(NBE),
    CONDITIONAL(S), CONDITIONAL(NS), CONDITIONAL(P), CONDITIONAL(NP),
    CONDITIONAL(L), CONDITIONAL(NL), CONDITIONAL(LE), CONDITIONAL(NLE),
    {0},
};
// clang-format on
