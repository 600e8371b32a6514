// How often each instruction of the sampled functions ran, and where it came from. This is the
// costly half of a sample profile, and every format starts from it.
//
// The symbol table picks the code, so that DWARF is walked only once. With a function come all that
// share its name but for a suffix, since a count of zero is worth as much as any other.
#pragma once

#include "core/stack_contexts.h"
#include "symbolizer/inline_stacks.h"
#include "symbolizer/instructions.h"
#include "symbolizer/symbols.h"
#include "writer/job.h"

#define NO_INSTRUCTION UINT32_MAX

struct counted_instruction {
    uint64_t count;
    uint32_t jump_target; // Of a direct jump: an index, or NO_INSTRUCTION.
    uint8_t length;
    uint8_t kind; // enum instruction_kind.
    bool is_direct : 1;
    bool starts_block : 1;
    bool starts_range : 1; // A recorded run of straight-line code began here, or a sample hit.
};

static inline bool is_jump(const struct counted_instruction *instruction) {
    return instruction->kind == INSTRUCTION_CONDITIONAL || instruction->kind == INSTRUCTION_JUMP;
}

// A taken branch between two instructions, by index. The source may be NO_INSTRUCTION.
struct counted_branch {
    uint32_t source, target;
    uint64_t count;
};

typedef struct executed_code {
    const char *path; // Of the binary.
    const elf_file *binary;
    debug_info *debug;
    symbols *symbols;
    // These three run in parallel, by ascending address.
    GArray *addresses;    // uint64_t
    GArray *instructions; // struct counted_instruction
    inline_stacks *stacks;
    GArray *branches;    // struct counted_branch, by source and target.
    uint32_t *stretches; // For executed_code_runs_straight. NULL without branches.
    // The branches again, by calling context and at link-time addresses. NULL unless the binary has
    // probes and the recording has stacks.
    context_profile *contexts;
    bool has_probes;
    bool is_estimated;      // From plain samples: there are no branches.
    bool is_flow_sensitive; // Built with LLVM's -enable-fs-discriminator.
} executed_code;

// Done once for each job, which owns the result.
fdotap_error *executed_code_of(writer_job *job, const executed_code **ret);

static inline struct counted_instruction *instruction_at(const executed_code *code, size_t index) {
    return &g_array_index(code->instructions, struct counted_instruction, index);
}

static inline uint64_t address_at(const executed_code *code, size_t index) {
    return g_array_index(code->addresses, uint64_t, index);
}

// The out-of-line function around an instruction, or NULL.
static inline const struct inline_scope *function_at(const executed_code *code, size_t index) {
    const struct inline_scope *scope = code->stacks->locations[index].scope;
    while (scope && scope->caller)
        scope = scope->caller;
    return scope;
}

// The index of the instruction that starts at the address, or NO_INSTRUCTION.
uint32_t executed_code_find(const executed_code *code, uint64_t address);

// The call that returns to the address, or NO_INSTRUCTION.
uint32_t executed_code_call_before(const executed_code *code, uint64_t address);

// Whether control can run from one instruction to the other without a taken branch. Either may be
// NO_INSTRUCTION.
bool executed_code_runs_straight(const executed_code *code, uint32_t first, uint32_t last);

// For plain samples: how often the function that starts at `entry` was called.
uint64_t executed_code_estimate_calls(const executed_code *code, uint32_t entry);
