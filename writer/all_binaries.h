// One set of profiles for each binary of a recording.
#pragma once

#include "writer/outputs.h"

// `formats` holds struct wanted_output without paths. See converter_run_all.
fdotap_error *all_binaries_write(const fdotap_recording *recording, const GArray *formats,
                                 GHashTable *options, const char *directory, uint64_t min_samples);
