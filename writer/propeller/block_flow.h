// How often each block of the address map ran, and how often control passed from one block to
// another of the same function, whether by a jump or by falling through.
#pragma once

#include "symbolizer/block_map.h"
#include "writer/job.h"

// The words of `edges`, as indexes of blocks.
enum { FLOW_SOURCE, FLOW_TARGET };

struct block_flow {
    uint64_t *counts; // One for each block.
    GArray *edges;    // struct count_row, sorted. Each has one value.
};

fdotap_error *block_flow_count(const writer_job *job, const block_array *blocks,
                               struct block_flow *ret);
void block_flow_deinit(struct block_flow *flow);
