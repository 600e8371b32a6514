// The parts of a perf.data file that lie around its records.
#pragma once

#include "collector/import/perf_data/metadata.h"

struct data_extent {
    uint64_t offset, size; // Within the file.
    bool is_unfinished;    // The writer was killed, or the copy was cut off.
    bool has_parts;        // More records are in the files data.N beside this one.
};

// Reads the header, the events and, if they were written, the features.
fdotap_error *file_header_read(int fd, uint64_t file_size, struct metadata *meta,
                               struct data_extent *ret);
