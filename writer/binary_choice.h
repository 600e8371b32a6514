// Pairs a binary of a recording with a file on this machine, and with its debug information.
#pragma once

#include "symbolizer/debug_info.h"
#include "writer/job.h"

// The options that steer the choice, in a job's option table.
#define OPTION_BINARY "binary"
#define OPTION_IGNORE_BUILD_ID "ignore-build-id"
#define OPTION_DEBUG_DIR "debug-dir"
#define OPTION_DEBUG_FILE "debug-file"

// Starts a job for the file that OPTION_BINARY names or, without it, for the recording's default
// binary, and logs that choice. `options` may be NULL.
fdotap_error *conversion_choose(const fdotap_recording *recording, GHashTable *options,
                                writer_job **ret);

// Starts a job for one recorded binary, found at its recorded path, in the cache, in the folders of
// OPTION_DEBUG_DIR or through debuginfod. The job also has the counts that other inputs recorded
// for that file under another kind of id.
fdotap_error *conversion_find(const fdotap_recording *recording,
                              const struct recorded_binary *recorded, GHashTable *options,
                              writer_job **ret);

// Opens the debug information of the job's binary, from wherever the job's options point.
fdotap_error *conversion_debug_info(const writer_job *job, debug_info **ret);
