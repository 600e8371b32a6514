// Adds up recordings and perf.data files, on several threads. Each thread holds one input and a sum
// of its own, so memory does not grow with the number of inputs.
#pragma once

#include "cli/merge_inputs.h"
#include "core/recording.h"

struct sum_options {
    const char *const *selector;
    const char *binary;    // Of --binary, or NULL.
    bool skips_corrupt;    // Warn of an input that cannot be read, and go on.
    bool skips_duplicates; // Files with the same contents count once.
    bool allows_no_match;  // Else it is an error if the selector leaves no counts.
    input *first;          // The first input, if the caller has opened it. Borrowed.
};

struct sum_counts {
    size_t added, corrupt;
};

// Of several errors, that of the first input is returned.
fdotap_error *recording_sum(const struct weighted_input *inputs, size_t count,
                            const struct sum_options *options, fdotap_recording **ret,
                            struct sum_counts *ret_counts);

// For commands that take their inputs as they are named: a NULL-ended list.
fdotap_error *recording_sum_of_paths(const char *const *paths, const struct sum_options *options,
                                     fdotap_recording **ret);
