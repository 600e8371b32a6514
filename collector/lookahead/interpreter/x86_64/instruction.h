// An instruction as the general models see it: Zydis's account, cut down to what they need and
// independent of where its page is mapped.
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stdint.h>

struct interpreter;
struct instruction;

// What a model needs of the host. The program runs on the same CPU, so it lacks these only where
// the program would get SIGILL.
enum host_feature {
    HOST_BASELINE,
    HOST_SSE4, // And SSE3 and SSSE3.
    HOST_AVX2,
    HOST_FMA,
    HOST_AES, // And PCLMULQDQ.
    HOST_SHA,
    HOST_GFNI,
    HOST_AVX512,          // F, VL, BW, DQ and CD.
    HOST_AVX512_ICE_LAKE, // IFMA, VBMI, VBMI2, VNNI, BITALG and VPOPCNTDQ.
    HOST_FEATURE_COUNT,
};

// A row of a table of models. What `variant` and `function` mean is up to `run`.
struct model {
    ZydisMnemonic mnemonic;
    void (*run)(struct interpreter *m, const struct instruction *in);
    unsigned variant;
    void (*function)(void);
    enum host_feature feature;
};

enum operand_kind {
    OPERAND_NONE,
    OPERAND_REGISTER,
    OPERAND_HIGH_BYTE, // Of one of the first four registers.
    OPERAND_VECTOR,
    OPERAND_MASK,
    OPERAND_MEMORY,
    OPERAND_IMMEDIATE,
};

struct operand {
    uint8_t kind, number;
    uint8_t size;    // In bytes; of a vector, that of the whole register.
    uint8_t element; // In bytes.
};

struct instruction {
    const struct model *model;
    int64_t immediate; // For a direct branch, the distance from the next instruction.
    int64_t displacement;
    struct operand operands[4]; // The visible ones, without the write mask.
    uint16_t mnemonic;
    uint8_t length;
    uint8_t count; // Of operands other than immediates.
    uint8_t size;  // The operand size, in bytes.
    uint8_t vector_size;
    uint8_t opcode, modrm;
    uint8_t base, index, scale, segment; // Of the address. The index of a gather is a vector.
    uint8_t index_size;                  // Of that vector.
    uint8_t mask;                        // The write mask's number, or 0.
    bool is_legacy : 1;                  // Neither VEX nor EVEX.
    bool zeroes : 1, broadcasts : 1, needs_alignment : 1, has_short_address : 1;
    bool repeats : 1, repeats_while_unequal : 1;
    bool spares_masked_memory : 1; // Elements that the mask leaves out cannot fault.
    bool has_size_prefix : 1, ends_block : 1;
};

// `offset` is that of the instruction in its page. False if it is invalid or cut short.
bool instruction_decode(const uint8_t *bytes, size_t size, size_t offset, struct instruction *ret);

bool instruction_is_cut_short(const uint8_t *bytes, size_t size);

bool decode_with_zydis(const uint8_t *bytes, size_t size, ZydisDecodedInstruction *ret,
                       ZydisDecodedOperand ret_operands[ZYDIS_MAX_OPERAND_COUNT]);

// OPERAND_NONE if no model knows the register.
struct operand register_operand(ZydisRegister reg);
