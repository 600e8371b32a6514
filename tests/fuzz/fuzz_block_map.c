// Clang's map of basic blocks, and the ordering of blocks that have its sizes.
#include "tests/fuzz/target.h"

#include "symbolizer/block_map.h"
#include "writer/propeller/block_order.h"

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    g_autoptr(block_array) blocks = NULL;
    g_autoptr(fdotap_error) err = block_map_parse(cursor_over(data, size), &blocks);
    if (err || !blocks->count)
        return 0;
    g_autoptr(weighted_block_array) weighted = weighted_block_array_new();
    g_autoptr(weighted_jump_array) jumps = weighted_jump_array_new();
    for (size_t i = 0; i < blocks->count; i++) {
        const struct mapped_block *block = &blocks->items[i];
        if (i && block[-1].address + block[-1].size > block->address)
            abort();
        weighted_block_array_append(weighted,
                                    (struct weighted_block){.count = 1, .size = block->size});
        const uint32_t targets[] = {block->id, block->size};
        for (size_t j = 0; j < G_N_ELEMENTS(targets); j++)
            weighted_jump_array_append(jumps,
                                       (struct weighted_jump){.source = i,
                                                              .target = targets[j] % blocks->count,
                                                              .count = block->flags + j});
    }
    g_autoptr(block_index_array) order = order_blocks(weighted, jumps);
    if (order->count != blocks->count || order->items[0] != 0)
        abort();
    return 0;
}
