// The functions that ran and the calls between them. Recorded branches give the calls directly.
// Timer samples do not, so there the direct calls in the code of sampled functions stand in.
#pragma once

#include "symbolizer/symbols.h"
#include "writer/job.h"

struct call_node {
    const struct symbol *symbol;
    uint64_t samples; // 0 for a function that was not seen to run.
    uint64_t calls;   // From other functions of this binary.
    // The function that made most of these calls, or NULL.
    const struct call_node *main_caller;
    uint64_t calls_from_main_caller;
    bool is_named_by_sampled; // The code of a sampled function has a direct call to it.
};

// An array of struct call_node, one for each function of `index`, by address.
fdotap_error *call_graph_build(const writer_job *job, const symbols *index, GArray **ret);
