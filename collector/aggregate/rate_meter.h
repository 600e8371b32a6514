// Finds out, from the periods of the samples, what one count of a run stands for.
//
// Samples of perf events all get the same weight, the mean of their run, which keeps them the plain
// counts that perf's own converters give. Look-ahead changes its pace as it runs, so each of its
// traces has a weight of its own.
#pragma once

#include "collector/events.h"

// All zeros has seen no sample.
struct rate_meter {
    const char *event_name; // Of the latest sample, and what one of its events stands for.
    uint64_t event_cycles;
    bool is_clock;
    struct rate_sum {
        uint128 cycles;
        uint64_t count;
    } samples, stacks, accesses;
    uint64_t entries, deepest_stack;
    bool has_imported_traces, has_own_weights;
    bool has_plain_samples; // A run that sampled only loads goes beside one of branches.
    uint64_t samples_without_period;
};

// The cycles that a trace's sampled instruction and each of its branches stand for. Both are 0 for
// any other sample, which counts as 1 until rate_meter_apply.
struct trace_weight {
    uint64_t sample, branch;
};

struct trace_weight rate_meter_add(struct rate_meter *meter, const struct sample_event *sample);

// Weighs the plain counts of the samples that were added, and starts afresh.
void rate_meter_apply(struct rate_meter *meter, fdotap_recording *recording);
