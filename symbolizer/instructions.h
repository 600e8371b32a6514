// What a profile needs to know of an instruction: its length, how it passes control on, and the
// address that it names. x86 and AArch64 binaries decode on any host. A decoder holds no changing
// state, so threads may share one.
#pragma once

#include "core/elf_file.h"

enum instruction_kind {
    INSTRUCTION_OTHER,       // System calls and int3 too: control comes back after them.
    INSTRUCTION_NOP,         // Of any length.
    INSTRUCTION_CONDITIONAL, // A jump that may fall through.
    INSTRUCTION_JUMP,
    INSTRUCTION_CALL,
    INSTRUCTION_RETURN,
    INSTRUCTION_TRAP, // ud2 or hlt: nothing runs after it.
};

// What `target` means.
enum instruction_operand {
    OPERAND_NONE,
    OPERAND_DIRECT,      // A direct branch goes there.
    OPERAND_ADDRESS,     // The instruction computes that address: lea x(%rip).
    OPERAND_MEMORY,      // It accesses that address: x(%rip).
    OPERAND_TABLE,       // It indexes 8-byte words from there: x(,%reg,8).
    OPERAND_PAGE,        // adrp x16, as in a PLT stub.
    OPERAND_PAGE_OFFSET, // ldr x17, [x16, #target], likewise.
};

struct instruction {
    uint64_t address, target;
    uint8_t length;
    uint8_t kind;    // enum instruction_kind.
    uint8_t operand; // enum instruction_operand.
    bool is_locked;  // Its first byte is a lock prefix.
};

static inline bool instruction_is_branch(const struct instruction *instruction) {
    return instruction->kind >= INSTRUCTION_CONDITIONAL && instruction->kind <= INSTRUCTION_RETURN;
}

static inline bool instruction_is_direct(const struct instruction *instruction) {
    return instruction->operand == OPERAND_DIRECT;
}

typedef struct decoder decoder;

// Borrows `binary`. An unknown instruction set is an error.
fdotap_error *decoder_open(const elf_file *binary, decoder **ret);
void decoder_free(decoder *code);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(decoder, decoder_free)

// False if the address is outside the file or holds no valid instruction.
bool decoder_at(const decoder *code, uint64_t address, struct instruction *ret);

// Appends the instructions (struct instruction) that lie wholly in [start, end). Returns where it
// stopped, which is `end` unless an instruction is invalid or cut off.
uint64_t decoder_sweep(const decoder *code, uint64_t start, uint64_t end, GArray *instructions);
