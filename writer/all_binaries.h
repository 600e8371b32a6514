// One set of profiles for each binary of a recording.
#pragma once

#include "writer/outputs.h"

struct all_binaries_request {
    const char *directory;
    uint64_t min_samples;
    bool needs_each_service; // The user has selected them, so each one's program must convert.
};

// `formats` holds struct wanted_output without paths. Writes what it can, and logs each binary that
// it skips. Fails if a format lacks most of the samples, or a program that the user has asked for.
fdotap_error *all_binaries_write(const fdotap_recording *recording, const GArray *formats,
                                 GHashTable *options, const struct all_binaries_request *request);
