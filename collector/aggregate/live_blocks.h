// The sampled heap blocks that are alive in each process. An access counts for the block that holds
// its address at that moment, so all calls must come in order of time. A block that ends adds its
// figures to the `heap` of each binary on its stack.
#pragma once

#include "collector/aggregate/process_table.h"
#include "collector/events.h"

typedef struct live_blocks live_blocks;

live_blocks *live_blocks_new(void);
void live_blocks_free(live_blocks *blocks); // Drops live blocks without counting them.

// Takes every event, and ignores those that say nothing about the heap. `spaces` locates the
// stacks of allocations. EVENT_FREE with pid 0 says that some free was lost: all blocks end there,
// since a dead block that seemed to live on untouched would look cold.
void live_blocks_take(live_blocks *blocks, process_table *spaces, const struct event *event);

// The process has exited, or runs another program. (live_blocks_take sees an exec event itself.)
void live_blocks_end_process(live_blocks *blocks, uint32_t pid);

// Ends all live blocks, at the time of the latest event.
void live_blocks_end_all(live_blocks *blocks);

// A new recording with the figures that live_blocks_end_all would add. No block ends.
fdotap_recording *live_blocks_preview(const live_blocks *blocks);

// Adds the binaries (struct recorded_binary) that are on the stack of a live block.
void live_blocks_list_binaries(const live_blocks *blocks, GHashTable *set);
