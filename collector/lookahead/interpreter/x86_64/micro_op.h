// The pre-decoded form of an instruction: 16 bytes that do not depend on where its page is mapped.
//
// Common instructions get a kind of their own for each operation, operand form and size, and run
// only while all that they touch is known and in the translation tables. Otherwise, and for every
// other instruction, a general model takes over (instruction.h). A micro-operation names each
// general register that it uses, other than the stack pointer, in `reg`, `base` or `index`.
//
// A block is a run of micro-operations within one page. It ends at a jump, a return or OP_continue.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Forms: r is a register, m memory, i an immediate; the destination comes first. The register of a
// form with one is `reg`, and the source of `rr` is `base`.
#define IN_SIZES(X, name, form) X(name, form, 1) X(name, form, 2) X(name, form, 4) X(name, form, 8)
#define IN_REGISTER_FORMS(X, name) IN_SIZES(X, name, rr) IN_SIZES(X, name, ri)
#define IN_FORMS(X, name)                                                                          \
    IN_REGISTER_FORMS(X, name) IN_SIZES(X, name, mi) IN_SIZES(X, name, rm) IN_SIZES(X, name, mr)
enum { FORM_RR = 0, FORM_RI = 4, FORM_MI = 8, FORM_RM = 12, FORM_MR = 16, FORMS_AND_SIZES = 20 };

// clang-format off
// The first eight are in the order of their opcodes.
#define ARITHMETIC_OPS(X)                                                                          \
    IN_FORMS(X, add) IN_FORMS(X, or) IN_FORMS(X, adc) IN_FORMS(X, sbb) IN_FORMS(X, and)            \
    IN_FORMS(X, sub) IN_FORMS(X, xor) IN_FORMS(X, cmp) IN_FORMS(X, test) IN_FORMS(X, mov)          \
    IN_REGISTER_FORMS(X, shl) IN_REGISTER_FORMS(X, shr) IN_REGISTER_FORMS(X, sar)                  \
    IN_REGISTER_FORMS(X, rol) IN_REGISTER_FORMS(X, ror) IN_REGISTER_FORMS(X, bt)                   \
    IN_SIZES(X, inc, ri) IN_SIZES(X, inc, mi) IN_SIZES(X, dec, ri) IN_SIZES(X, dec, mi)            \
    IN_SIZES(X, neg, ri) IN_SIZES(X, not, ri) IN_SIZES(X, imul, rr) IN_SIZES(X, imul, rm)

// From a narrower register or memory to a whole register: name, source type, destination type.
#define EXTENSIONS(X)                                                                              \
    X(zero_extend_1, uint8_t, uint64_t) X(zero_extend_2, uint16_t, uint64_t)                       \
    X(extend_1_to_4, int8_t, uint32_t) X(extend_2_to_4, int16_t, uint32_t)                         \
    X(extend_1_to_8, int8_t, uint64_t) X(extend_2_to_8, int16_t, uint64_t)                         \
    X(extend_4_to_8, int32_t, uint64_t)

// Scalar SSE arithmetic, in the forms `rr` and `rm`: mnemonic, size.
#define SCALAR_OPS(X)                                                                              \
    X(addss, 4) X(addsd, 8) X(mulss, 4) X(mulsd, 8) X(subss, 4) X(subsd, 8) X(divss, 4) X(divsd, 8) \
    X(ucomiss, 4) X(ucomisd, 8) X(comiss, 4) X(comisd, 8)

#define CONDITIONS(X)                                                                              \
    X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15)

// Those from `push` to `call_memory` store below the stack pointer; `pop` and `ret` load at it.
#define OTHER_OPS(X)                                                                               \
    X(general) X(continue) X(nop) X(load_constant) X(lea_4) X(lea_8) X(zero_extend_high)           \
    X(test_high) X(set_register) X(set_memory) X(cmov_4) X(cmov_8) X(spread_sign_4)                \
    X(spread_sign_8) X(imul_constant_4) X(imul_constant_8) X(multiply_wide) X(swap_4) X(swap_8)    \
    X(cmov_memory_4) X(cmov_memory_8)                                                              \
    X(push) X(call) X(call_register) X(call_memory) X(pop) X(ret)                                  \
    X(jump) X(jump_register) X(jump_memory)                                                        \
    X(vector_copy) X(vector_zero) X(vector_load_4) X(vector_load_8) X(vector_load_16)              \
    X(vector_store_4) X(vector_store_8) X(vector_store_16) X(vector_from_register)                 \
    X(vector_to_register)

enum op_kind {
#define X(name) OP_##name,
    OTHER_OPS(X)
#undef X
#define X(condition) OP_jump_if_##condition,
    CONDITIONS(X)
#undef X
#define X(name, from, to) OP_##name##_rr, OP_##name##_rm,
    EXTENSIONS(X)
#undef X
#define X(name, size) OP_##name##_rr, OP_##name##_rm,
    SCALAR_OPS(X)
#undef X
#define X(name, form, size) OP_##name##_##form##_##size,
    ARITHMETIC_OPS(X)
#undef X
    OP_KIND_COUNT
};
// clang-format on

// Kept in the bits of `scale` that a shift ignores.
enum { SCALE_MASK = 0x3f, OP_LOADS = 0x40, OP_STORES = 0x80 };

struct micro_op {
    uint16_t kind;
    uint8_t reg, base, index, scale;
    uint16_t offset : 12, length : 4; // Of the instruction, in its page.
    // Of the address; for a direct branch and OP_continue, the target from the page's start.
    int32_t displacement;
    // For OP_general, where the decoded instruction is in the cache's records, if anywhere. For a
    // direct jump and OP_continue, the distance in bytes to the target's block once it is linked.
    int32_t immediate;
};

// The longest instruction, and room to read past a malformed one.
enum { MAX_INSTRUCTION_BYTES = 15, TRANSLATION_BYTES = 32 };

// Makes the micro-operation for the instruction at `offset` of its page, or says false if there is
// no special kind for it. Zydis takes ten times as long, which large programs would feel.
bool translate_instruction(const uint8_t bytes[TRANSLATION_BYTES], size_t offset,
                           struct micro_op *ret);

static inline bool op_is_conditional_jump(const struct micro_op *op) {
    return op->kind >= OP_jump_if_0 && op->kind <= OP_jump_if_15;
}

static inline bool op_never_falls_through(const struct micro_op *op) {
    return op->kind >= OP_ret && op->kind <= OP_jump_memory;
}
