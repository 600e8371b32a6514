// Reads perf.data, as a file, a pipe or a directory, as a stream: memory does not grow with its
// length.
#pragma once

#include "collector/events.h"
#include "core/input.h"

bool perf_data_recognizes(const input *in);

struct perf_data_filter {
    uint32_t pid;         // Only this process's samples, unless 0.
    uint64_t max_samples; // Only the first so many, unless 0.
    // No filter, but a file to unwind with if it is one of the binaries that ran. Or NULL.
    const char *binary;
};

// Counts the file into a new recording. `filter` may be NULL. Of a file that ends early it uses
// the whole records, and warns.
fdotap_error *perf_data_load(input *in, const struct perf_data_filter *filter,
                             fdotap_recording **ret);
