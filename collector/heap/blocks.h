// The sampled heap blocks that are alive in each process. An access counts for the block that holds
// its address at that moment, so all calls must come in order of time. A block that ends adds its
// figures to the `heap` of each binary on its stack.
#pragma once

#include "collector/events.h"
#include "collector/processes.h"

typedef struct heap_blocks heap_blocks;

heap_blocks *heap_blocks_new(void);
void heap_blocks_free(heap_blocks *blocks); // Drops live blocks without counting them.
G_DEFINE_AUTOPTR_CLEANUP_FUNC(heap_blocks, heap_blocks_free)

// Takes every event, and ignores those that say nothing about the heap. `spaces` locates the
// stacks of allocations. EVENT_FREE with pid 0 says that some free was lost: all blocks end there,
// since a dead block that seemed to live on untouched would look cold.
void heap_blocks_take(heap_blocks *blocks, processes *spaces, const struct event *event);

// The last thread of a process has exited. (An exec is seen by heap_blocks_take.)
void heap_blocks_end_process(heap_blocks *blocks, uint32_t pid);

// Ends all live blocks, at the time of the latest event.
void heap_blocks_end_all(heap_blocks *blocks);
