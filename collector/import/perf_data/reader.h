// Reads perf.data, in file or pipe format, as a stream: memory does not grow with its length.
#pragma once

#include "collector/events.h"
#include "core/input.h"

bool perf_data_recognizes(const input *in);

struct perf_data_filter {
    uint32_t pid;         // Only this process's samples, unless 0.
    uint64_t max_samples; // Only the first so many, unless 0.
};

// Counts the file into a new recording. `filter` may be NULL. Of a file that ends early it uses
// the whole records, and warns.
fdotap_error *perf_data_load(input *in, const struct perf_data_filter *filter,
                             fdotap_recording **ret);

// Receives each record of the data as it is in the file, decompressed, with its event's attr.
struct perf_event_attr;
typedef void perf_data_record_fn(const struct perf_event_attr *attr, const void *record,
                                 size_t size, void *context);

// Walks the kernel's records without decoding them.
fdotap_error *perf_data_walk(input *in, perf_data_record_fn *visit, void *context);
