// The options of a recording, as look-ahead's parts need them.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lookahead_settings {
    double share;          // Of CPU time, as a fraction.
    uint64_t max_pause;    // In nanoseconds.
    uint64_t longest_cost; // What a trace should cost the program at most, in nanoseconds.
    uint32_t depth, access_period;
    bool reports_processes;
    bool is_filtered; // By any of the lists below, or by the selector.
    const char *const *only_commands, *const *only_binaries;
    const struct fdotap_record_options *options; // For the labels and the selector.
};
