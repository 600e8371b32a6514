// Orders the blocks of one function by the Ext-TSP method of Newell and Pupyrev. An order scores
// the weight of each jump that becomes a fall-through, and up to a tenth of that for each short
// jump. Every block starts as a chain. The two chains whose union gains most are joined, again and
// again, where one may also be cut in two to let the other in.
#pragma once

#include "core/array.h"

#include <stdbool.h>
#include <stdint.h>

// A function with more blocks keeps their order, since time grows with the square of their number.
#define BLOCK_ORDER_MAX_BLOCKS 20000

struct weighted_block {
    uint64_t count;
    uint32_t size;
    bool jumps_indirectly; // So no order lets it fall through.
};
DEFINE_ARRAY(weighted_block_array, struct weighted_block);

struct weighted_jump {
    uint32_t source, target; // Indexes of blocks.
    uint64_t count;
};
DEFINE_ARRAY(weighted_jump_array, struct weighted_jump);

DEFINE_ARRAY(block_index_array, uint32_t);

// The indexes of all blocks, in their new order. Block 0 is the entry, and stays first. The jumps
// are sorted by their source.
block_index_array *order_blocks(const weighted_block_array *blocks,
                                const weighted_jump_array *jumps);
