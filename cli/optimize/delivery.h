// Where the results go. A new binary is staged beside its destination, and gets its name only at
// the very end.
#pragma once

#include "cli/optimize/subjects.h"

// Fails now, before the command runs, if an output cannot be written or would replace an input.
fdotap_error *delivery_check(const optimize_options *options, const char *program,
                             const GPtrArray *subjects);

// Gives each subject its destination, its staged file and the path of its profile.
// `*ret_scratch` is a folder for whatever else is needed meanwhile.
fdotap_error *delivery_stage(const optimize_options *options, const char *program,
                             const GPtrArray *subjects, const char **ret_scratch);

fdotap_error *delivery_finish(const optimize_options *options, const GPtrArray *subjects);

// After a failure, saves the profiles that would otherwise go with the scratch folder.
void delivery_keep_profiles(const optimize_options *options, const GPtrArray *subjects);
