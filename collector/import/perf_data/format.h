// The parts of perf.data that the kernel's headers do not describe.
//
//     file:  header, attrs (each followed by the place of its ids), records, feature table
//     pipe:  magic, 16, records; attrs and features come as records of their own
//     directory:  a file "data" as above, and further records, with no header, in "data.0" and on
#pragma once

#include "core/input.h" // For the magic.

struct file_section {
    uint64_t offset, size;
};

struct file_header {
    char magic[8];
    uint64_t size, attr_size;
    struct file_section attrs, data, event_types;
    uint64_t features[4];
};

enum { PIPE_HEADER_SIZE = 16, RECORD_HEADER_SIZE = 8 };

enum perf_feature {
    FEATURE_BUILD_ID = 2,
    FEATURE_EVENT_DESC = 12,
    FEATURE_BRANCH_STACK = 15,
    FEATURE_DIR_FORMAT = 24,
};

enum tool_record {
    RECORD_ATTR = 64, // The first type that is not the kernel's.
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};

enum { BUILD_ID_FIELD_SIZE = 20, MISC_BUILD_ID_SIZE = 0x8000 };
