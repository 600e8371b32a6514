// A binary as llvm-bolt will see it, as far as a set of counts touches it: functions, their blocks
// and, if it is llvm-bolt's own output, the way back to the original. It also judges whether the
// code could have taken a branch, since hardware now and then records one that it could not.
#pragma once

#include "symbolizer/bat.h"
#include "writer/bolt/basic_blocks.h"
#include "writer/job.h"

// Sources that only pre-aggregated input has. Each gives a trace, but no record of a branch.
#define SOURCE_UNSTATED (UINT64_MAX - 2)
#define SOURCE_OTHER_FUNCTION (UINT64_MAX - 3)
#define SOURCE_RETURN (UINT64_MAX - 4)

typedef struct bolt_program {
    bolt_functions *functions;
    bat *translation;               // Or NULL.
    decoder *code;                  // NULL until blocks are found.
    struct function_blocks *blocks; // Likewise. For each function.
} bolt_program;

// Refuses llvm-bolt's output if it has no translation note.
fdotap_error *bolt_program_open(const elf_file *binary, bolt_program **ret);
void bolt_program_free(bolt_program *program);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(bolt_program, bolt_program_free)

// Decodes the functions that the branches (struct branch_count) touch.
fdotap_error *bolt_program_find_blocks(bolt_program *program, const GArray *branches);

static inline size_t bolt_program_index(const bolt_program *program,
                                        const struct bolt_function *function) {
    return function - program->functions->all;
}

// NULL unless llvm-bolt rewrote the function.
const struct bat_function *bolt_program_translation(const bolt_program *program,
                                                    const struct bolt_function *function);

// A branch, placed in the program. Starts as zeros. Use it again for the next branch: in sorted
// input, that is mostly the same or near.
struct placed_branch {
    uint64_t source, target;
    const struct bolt_function *from, *to; // NULL outside any function.
    bool is_return;
    bool is_impossible; // The instruction there is no branch, or cannot lead to the target.
};

void bolt_program_place(const bolt_program *program, const struct branch_count *branch,
                        struct placed_branch *placed);

// Whether an instruction, and not padding, starts there. True where the code is not known.
bool bolt_program_has_instruction(const bolt_program *program, const struct bolt_function *function,
                                  uint64_t address);
