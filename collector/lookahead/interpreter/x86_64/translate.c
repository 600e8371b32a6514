// From the bytes of common instructions straight to micro-operations. Whatever is unusual in any
// way is declined, and left to Zydis and the general models.
#include "collector/lookahead/interpreter/x86_64/machine.h"

#include <string.h>

enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8 };
enum { PREFIX_SIZE = 0x66, PREFIX_F2 = 0xf2, PREFIX_F3 = 0xf3 };

struct translator {
    const uint8_t *next;
    struct micro_op op;
    uint8_t rex, repeat; // The prefix bytes, or 0.
    bool has_size_prefix, has_fs;
    unsigned size; // Of the operands, in bytes.
    bool is_memory;
    unsigned group; // The `reg` field of the ModRM byte, as an extension of the opcode.
};

static int32_t take_signed(struct translator *t, unsigned size) {
    uint32_t value;
    memcpy(&value, t->next, sizeof value);
    t->next += size;
    return sign_extend(size, value);
}

static unsigned extended(const struct translator *t, unsigned number, unsigned rex_bit) {
    return (number & 7) | (t->rex & rex_bit ? 8 : 0);
}

// Sets `reg`, and the address or, for a register, `base`.
static void take_modrm(struct translator *t) {
    uint8_t modrm = *t->next++;
    unsigned mode = modrm >> 6, displacement_size = mode == 1 ? 1 : mode == 2 ? 4 : 0;
    t->group = modrm >> 3 & 7;
    t->op.reg = extended(t, t->group, REX_R);
    t->op.base = extended(t, modrm, REX_B);
    t->is_memory = mode != 3;
    if (!t->is_memory)
        return;
    bool has_sib = (modrm & 7) == 4;
    if (has_sib) {
        uint8_t sib = *t->next++;
        unsigned index = extended(t, sib >> 3, REX_X);
        t->op.base = extended(t, sib, REX_B);
        t->op.index = index == RSP ? NO_REGISTER : index;
        t->op.scale = index == RSP ? 0 : sib >> 6;
    }
    if (mode == 0 && (t->op.base & 7) == RBP) {
        t->op.base = has_sib ? NO_REGISTER : CODE_PAGE;
        displacement_size = 4;
    }
    if (displacement_size)
        t->op.displacement = take_signed(t, displacement_size);
}

static void take_group(struct translator *t) {
    take_modrm(t);
    t->op.reg = NO_REGISTER;
}

static void swap_registers(struct translator *t) {
    uint8_t reg = t->op.reg;
    t->op.reg = t->op.base;
    t->op.base = reg;
}

// Whether a byte register with this number is ah, ch, dh or bh.
static bool is_high_byte(const struct translator *t, unsigned number) {
    return !t->rex && number >= 4 && number < 8;
}

static bool emit_op(struct translator *t, unsigned kind, unsigned accesses) {
    t->op.kind = kind;
    t->op.scale |= t->is_memory ? accesses : 0;
    return true;
}

// `kind` is that of one byte.
static bool emit_sized(struct translator *t, unsigned kind, unsigned accesses) {
    if (t->size == 1 &&
        (is_high_byte(t, t->op.reg) || (!t->is_memory && is_high_byte(t, t->op.base))))
        return false;
    return emit_op(t, kind + __builtin_ctz(t->size), accesses);
}

// An operation is named by its first kind.
static unsigned destination_accesses(unsigned operation) {
    return operation == OP_mov_rr_1                                ? OP_STORES
           : operation == OP_cmp_rr_1 || operation == OP_test_rr_1 ? OP_LOADS
                                                                   : OP_LOADS | OP_STORES;
}

static bool to_register(struct translator *t, unsigned operation) {
    take_modrm(t);
    return emit_sized(t, operation + (t->is_memory ? FORM_RM : FORM_RR), OP_LOADS);
}

static bool from_register(struct translator *t, unsigned operation) {
    take_modrm(t);
    if (!t->is_memory)
        swap_registers(t);
    return emit_sized(t, operation + (t->is_memory ? FORM_MR : FORM_RR),
                      destination_accesses(operation));
}

// For an operand that take_group has read. `kind` is that of the form `ri`, which `mi` follows.
static bool on_operand(struct translator *t, unsigned kind, unsigned accesses) {
    if (!t->is_memory)
        swap_registers(t);
    return emit_sized(t, kind + (t->is_memory ? FORM_MI - FORM_RI : 0), accesses);
}

static bool with_immediate(struct translator *t, unsigned operation, unsigned size) {
    t->op.immediate = take_signed(t, MIN(size, 4));
    return on_operand(t, operation + FORM_RI, destination_accesses(operation));
}

static bool register_with_immediate(struct translator *t, unsigned operation, unsigned reg) {
    t->op.base = reg;
    return with_immediate(t, operation, t->size);
}

static unsigned basic_operation(unsigned number) {
    return OP_add_rr_1 + number * FORMS_AND_SIZES;
}

static bool direct_branch(struct translator *t, unsigned kind, unsigned size) {
    t->op.displacement = take_signed(t, size);
    t->op.base = CODE_PAGE;
    return !t->has_size_prefix && emit_op(t, kind, 0);
}

static bool shift(struct translator *t, uint8_t opcode) {
    static const uint16_t kinds[8] = {[0] = OP_rol_rr_1,
                                      [1] = OP_ror_rr_1,
                                      [4] = OP_shl_rr_1,
                                      [5] = OP_shr_rr_1,
                                      [7] = OP_sar_rr_1};
    take_group(t);
    if (t->is_memory || !kinds[t->group])
        return false;
    swap_registers(t);
    if (opcode >= 0xd2) {
        t->op.base = RCX;
        return emit_sized(t, kinds[t->group] + FORM_RR, 0);
    }
    t->op.immediate = opcode >= 0xd0 ? 1 : take_signed(t, 1);
    return emit_sized(t, kinds[t->group] + FORM_RI, 0);
}

// Opcodes f6 and f7.
static bool unary(struct translator *t) {
    take_group(t);
    if (t->group == 0 && t->size == 1 && !t->is_memory && is_high_byte(t, t->op.base)) {
        t->op.base -= 4;
        t->op.immediate = take_signed(t, 1);
        return emit_op(t, OP_test_high, 0);
    }
    if (t->group == 0)
        return with_immediate(t, OP_test_rr_1, t->size);
    if (t->is_memory)
        return false;
    if (t->group == 4 && t->size == 8) {
        t->op.reg = RAX;
        t->op.index = RDX;
        return emit_op(t, OP_multiply_wide, 0);
    }
    return (t->group == 2 || t->group == 3) &&
           on_operand(t, t->group == 2 ? OP_not_ri_1 : OP_neg_ri_1, 0);
}

// Opcodes fe and ff.
static bool count_or_branch(struct translator *t) {
    take_group(t);
    if (t->group < 2)
        return on_operand(t, t->group ? OP_dec_ri_1 : OP_inc_ri_1, OP_LOADS | OP_STORES);
    if (t->size == 1 || t->has_size_prefix || (t->group != 2 && t->group != 4))
        return false;
    return emit_op(t, (t->group == 2 ? OP_call_register : OP_jump_register) + t->is_memory,
                   OP_LOADS);
}

// `kind` is that of the form `rr`, which `rm` follows.
static bool extension(struct translator *t, unsigned kind, bool is_from_byte) {
    take_modrm(t);
    if (t->size == 2)
        return false;
    if (is_from_byte && !t->is_memory && is_high_byte(t, t->op.base)) {
        t->op.base -= 4;
        return kind == OP_zero_extend_1_rr && emit_op(t, OP_zero_extend_high, 0);
    }
    return emit_op(t, kind + t->is_memory, OP_LOADS);
}

// For pairs of kinds for 4 and 8 bytes.
static bool emit_wide(struct translator *t, unsigned kind, unsigned accesses) {
    return t->size >= 4 && emit_op(t, kind + (t->size == 8), accesses);
}

static bool move_constant(struct translator *t, unsigned reg) {
    if (t->size != 8)
        return register_with_immediate(t, OP_mov_rr_1, reg);
    t->op.reg = reg;
    t->op.displacement = take_signed(t, 4);
    t->op.immediate = take_signed(t, 4);
    return emit_op(t, OP_load_constant, 0);
}

// In most opcodes, an even number means bytes.
static void size_by_opcode(struct translator *t, uint8_t opcode) {
    if (!(opcode & 1))
        t->size = 1;
}

static bool one_byte_opcode(struct translator *t, uint8_t opcode) {
    if (t->repeat && opcode != 0xc3 && opcode != 0xff)
        return false;
    switch (opcode) {
    case 0x00 ... 0x3f:
        size_by_opcode(t, opcode);
        switch (opcode & 6) {
        case 0:
            return from_register(t, basic_operation(opcode >> 3));
        case 2:
            return to_register(t, basic_operation(opcode >> 3));
        case 4:
            return register_with_immediate(t, basic_operation(opcode >> 3), RAX);
        default:
            return false;
        }
    case 0x50 ... 0x5f:
        t->op.reg = extended(t, opcode, REX_B);
        return !t->has_size_prefix && emit_op(t, opcode < 0x58 ? OP_push : OP_pop, 0);
    case 0x63:
        return t->size == 8 && extension(t, OP_extend_4_to_8_rr, false);
    case 0x68:
    case 0x6a:
        t->op.immediate = take_signed(t, opcode == 0x68 ? 4 : 1);
        return !t->has_size_prefix && emit_op(t, OP_push, 0);
    case 0x69:
    case 0x6b:
        take_modrm(t);
        t->op.immediate = take_signed(t, opcode == 0x69 ? 4 : 1);
        return !t->is_memory && emit_wide(t, OP_imul_constant_4, 0);
    case 0x70 ... 0x7f:
        return direct_branch(t, OP_jump_if_0 + (opcode & 15), 1);
    case 0x80:
    case 0x81:
    case 0x83:
        size_by_opcode(t, opcode);
        take_group(t);
        return with_immediate(t, basic_operation(t->group), opcode == 0x81 ? t->size : 1);
    case 0x84 ... 0x85:
        size_by_opcode(t, opcode);
        return from_register(t, OP_test_rr_1);
    case 0x88 ... 0x89:
        size_by_opcode(t, opcode);
        return from_register(t, OP_mov_rr_1);
    case 0x8a ... 0x8b:
        size_by_opcode(t, opcode);
        return to_register(t, OP_mov_rr_1);
    case 0x8d:
        take_modrm(t);
        return t->is_memory && !t->has_fs && emit_wide(t, OP_lea_4, 0);
    case 0x90:
        return !(t->rex & REX_B) && emit_op(t, OP_nop, 0);
    case 0x98:
        t->op.reg = t->op.base = RAX;
        return t->size == 8 && emit_op(t, OP_extend_4_to_8_rr, 0);
    case 0x99:
        t->op.reg = RDX;
        t->op.base = RAX;
        return emit_wide(t, OP_spread_sign_4, 0);
    case 0xa8 ... 0xa9:
        size_by_opcode(t, opcode);
        return register_with_immediate(t, OP_test_rr_1, RAX);
    case 0xb0 ... 0xbf:
        t->size = opcode < 0xb8 ? 1 : t->size;
        return move_constant(t, extended(t, opcode, REX_B));
    case 0xc0 ... 0xc1:
    case 0xd0 ... 0xd3:
        size_by_opcode(t, opcode);
        return shift(t, opcode);
    case 0xc3:
        return !t->has_size_prefix && emit_op(t, OP_ret, 0);
    case 0xc6 ... 0xc7:
        size_by_opcode(t, opcode);
        take_group(t);
        return t->group == 0 && with_immediate(t, OP_mov_rr_1, t->size);
    case 0xe8:
        return direct_branch(t, OP_call, 4);
    case 0xe9:
        return direct_branch(t, OP_jump, 4);
    case 0xeb:
        return direct_branch(t, OP_jump, 1);
    case 0xf6 ... 0xf7:
        size_by_opcode(t, opcode);
        return unary(t);
    case 0xfe ... 0xff:
        size_by_opcode(t, opcode);
        return count_or_branch(t);
    default:
        return false;
    }
}

// `alignment` is what the address must be a multiple of.
static bool vector_move(struct translator *t, bool is_store, unsigned size, unsigned alignment) {
    take_modrm(t);
    t->op.immediate = alignment - 1;
    if (t->is_memory)
        return emit_op(t, (is_store ? OP_vector_store_4 : OP_vector_load_4) + size / 8,
                       is_store ? OP_STORES : OP_LOADS);
    if (is_store)
        swap_registers(t);
    return size == 16 && emit_op(t, OP_vector_copy, 0);
}

// movd and movq, with a general register or memory.
static bool vector_transfer(struct translator *t, bool is_store) {
    unsigned size = t->rex & REX_W ? 8 : 4;
    if (vector_move(t, is_store, size, 1))
        return true;
    t->op.immediate = size;
    return emit_op(t, is_store ? OP_vector_to_register : OP_vector_from_register, 0);
}

// `kind` is that of single precision in the form `rr`.
static bool scalar(struct translator *t, unsigned kind, bool is_double) {
    take_modrm(t);
    return emit_op(t, kind + 2 * is_double + t->is_memory, OP_LOADS);
}

static bool vector_opcode(struct translator *t, uint8_t opcode) {
    if (t->repeat && t->has_size_prefix)
        return false;
    unsigned prefix = t->has_size_prefix ? PREFIX_SIZE : t->repeat;
    switch (opcode) {
    case 0x10 ... 0x11:
        return vector_move(t, opcode & 1, !t->repeat ? 16 : prefix == PREFIX_F2 ? 8 : 4, 1);
    case 0x28 ... 0x29:
        return !t->repeat && vector_move(t, opcode & 1, 16, 16);
    case 0x2e ... 0x2f:
        return !t->repeat && scalar(t, opcode & 1 ? OP_comiss_rr : OP_ucomiss_rr, prefix);
    case 0x58 ... 0x59:
        return t->repeat && scalar(t, opcode & 1 ? OP_mulss_rr : OP_addss_rr, prefix == PREFIX_F2);
    case 0x5c:
    case 0x5e:
        return t->repeat && scalar(t, opcode & 2 ? OP_divss_rr : OP_subss_rr, prefix == PREFIX_F2);
    case 0x57:
    case 0xef:
        take_modrm(t);
        return !t->repeat && (prefix || opcode == 0x57) && !t->is_memory &&
               t->op.reg == t->op.base && emit_op(t, OP_vector_zero, 0);
    case 0x6e:
        return prefix == PREFIX_SIZE && vector_transfer(t, false);
    case 0x6f:
    case 0x7f:
        return (prefix == PREFIX_SIZE || prefix == PREFIX_F3) &&
               vector_move(t, opcode == 0x7f, 16, t->repeat ? 1 : 16);
    case 0x7e:
        return prefix == PREFIX_SIZE ? vector_transfer(t, true)
                                     : prefix == PREFIX_F3 && vector_move(t, false, 8, 1);
    case 0xd6:
        return prefix == PREFIX_SIZE && vector_move(t, true, 8, 1);
    default:
        return false;
    }
}

static bool two_byte_opcode(struct translator *t, uint8_t opcode) {
    if (t->repeat == PREFIX_F3 && opcode == 0x1e && *t->next == 0xfa) { // endbr64
        t->next++;
        return emit_op(t, OP_nop, 0);
    }
    if (t->repeat)
        return vector_opcode(t, opcode);
    bool is_wide = t->size == 8;
    switch (opcode) {
    case 0x18:
    case 0x1f:
        take_modrm(t);
        t->op = (struct micro_op){OP_nop, NO_REGISTER, NO_REGISTER, NO_REGISTER};
        return true;
    case 0x40 ... 0x4f:
        take_modrm(t);
        t->op.immediate = opcode & 15;
        return emit_wide(t, t->is_memory ? OP_cmov_memory_4 : OP_cmov_4, OP_LOADS);
    case 0x80 ... 0x8f:
        return direct_branch(t, OP_jump_if_0 + (opcode & 15), 4);
    case 0x90 ... 0x9f:
        take_group(t);
        t->op.immediate = opcode & 15;
        return (t->is_memory || !is_high_byte(t, t->op.base)) &&
               emit_op(t, OP_set_register + t->is_memory, OP_STORES);
    case 0xa3:
        return from_register(t, OP_bt_rr_1) && !t->is_memory;
    case 0xaf:
        take_modrm(t);
        return emit_sized(t, t->is_memory ? OP_imul_rm_1 : OP_imul_rr_1, OP_LOADS);
    case 0xb6:
        return extension(t, OP_zero_extend_1_rr, true);
    case 0xb7:
        return extension(t, OP_zero_extend_2_rr, false);
    case 0xba:
        take_group(t);
        return t->group == 4 && !t->is_memory && with_immediate(t, OP_bt_rr_1, 1);
    case 0xbe:
        return extension(t, is_wide ? OP_extend_1_to_8_rr : OP_extend_1_to_4_rr, true);
    case 0xbf:
        return extension(t, is_wide ? OP_extend_2_to_8_rr : OP_extend_2_to_4_rr, false);
    case 0xc8 ... 0xcf:
        t->op.reg = extended(t, opcode, REX_B);
        return emit_wide(t, OP_swap_4, 0);
    default:
        return vector_opcode(t, opcode);
    }
}

static void take_prefixes(struct translator *t) {
    for (const uint8_t *end = t->next + MAX_INSTRUCTION_BYTES; t->next < end; t->next++) {
        uint8_t byte = *t->next;
        if (byte == PREFIX_SIZE)
            t->has_size_prefix = true;
        else if (byte == PREFIX_F2 || byte == PREFIX_F3)
            t->repeat = byte;
        else if (byte == 0x64)
            t->has_fs = true;
        else if (byte != 0x2e && byte != 0x3e) // Padding and notrack.
            break;
    }
    if ((*t->next & 0xf0) == 0x40)
        t->rex = *t->next++;
    t->size = t->rex & REX_W ? 8 : t->has_size_prefix ? 2 : 4;
}

bool translate_instruction(const uint8_t bytes[TRANSLATION_BYTES], size_t offset,
                           struct micro_op *ret) {
    struct translator t = {bytes, {.reg = NO_REGISTER, .base = NO_REGISTER, .index = NO_REGISTER}};
    take_prefixes(&t);
    uint8_t opcode = *t.next++;
    if (!(opcode == 0x0f ? two_byte_opcode(&t, *t.next++) : one_byte_opcode(&t, opcode)))
        return false;
    size_t length = t.next - bytes;
    if (length > MAX_INSTRUCTION_BYTES ||
        (t.op.base == CODE_PAGE &&
         __builtin_add_overflow(t.op.displacement, offset + length, &t.op.displacement)))
        return false;
    if (t.has_fs) {
        if (!t.is_memory || t.op.index != NO_REGISTER)
            return false;
        t.op.index = FS_BASE;
    }
    *ret = t.op;
    ret->offset = offset;
    ret->length = length;
    return true;
}
