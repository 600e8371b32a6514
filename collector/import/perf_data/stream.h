// Cuts perf.data, in any of its forms, into records. It decompresses, and keeps to itself the
// records that only describe others.
#pragma once

#include "collector/import/perf_data/metadata.h"
#include "core/input.h"

enum stream_verdict { STREAM_GO_ON, STREAM_STOP, STREAM_DAMAGED };

struct stream_visitor {
    // A record of the kernel's, header included. It may be unaligned.
    enum stream_verdict (*record)(void *context, const struct file_event *event, const void *record,
                                  size_t size);
    void (*end_round)(void *context);        // May be NULL.
    void (*before_build_ids)(void *context); // Before they change in mid-stream. May be NULL.
    // The time of the latest record visited, by which a directory's files take turns. May be NULL.
    uint64_t (*latest_time)(void *context);
    // Before a directory's files, with how many bytes of records may be out of order. May be NULL.
    void (*before_parts)(void *context, size_t disorder);
    void *context;
};

// Fills `meta` as it goes. Warns of a file that ends early. Errors name the input.
fdotap_error *perf_data_stream(input *in, struct metadata *meta,
                               const struct stream_visitor *visitor);
