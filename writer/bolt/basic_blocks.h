// The basic blocks that llvm-bolt will find in a function, without building its graph. A block
// starts after a jump, return or trap, and at each address that a direct jump, a jump table, a
// stored pointer, an exception table or a symbol names. Calls do not end one.
//
// One record that names a block which llvm-bolt lacks voids the profile of its whole function,
// while a missing record costs little. So only the binary is evidence for a block, never the
// samples.
#pragma once

#include "symbolizer/instructions.h"
#include "writer/bolt/functions.h"

// What is known of each byte of a function.
enum {
    MARK_INSTRUCTION = 1 << 0,
    MARK_LABEL = 1 << 1,    // Something leads here, so it starts a block.
    MARK_ENTRY = 1 << 2,    // Other functions or exceptions come in here.
    MARK_INDIRECT = 1 << 3, // Its address is in a table, or taken.
};

struct block {
    uint32_t start, last; // Offsets of its first and last instruction.
    uint32_t run;         // The same for blocks that fall through, one into the next.
    bool ends_in_call;
    uint64_t falls; // The caller's count of falls into the next block. Starts as 0.
};

struct function_blocks {
    uint8_t *marks;       // NULL if the function does not decode; llvm-bolt then skips it too.
    struct block *blocks; // By offset.
    uint32_t count;
    bool has_tables; // Its indirect jumps lead only to bytes with MARK_INDIRECT or MARK_ENTRY.
};

// Fills in `result[i]` for each function i that `is_wanted`. `entries` holds addresses (uint64_t)
// that other functions are known to branch to.
void blocks_find(const bolt_functions *functions, const decoder *code, const bool *is_wanted,
                 const GArray *entries, struct function_blocks *result);

void function_blocks_deinit(struct function_blocks *blocks);

// The block that holds an offset of a function that decodes.
struct block *block_at(const struct function_blocks *blocks, uint64_t offset);
