// Records the command until there is enough to optimize with, and settles what to optimize.
#pragma once

#include "cli/optimize/runner.h"

// `*ret_runs` is how often the command was recorded.
fdotap_error *train(const optimize_options *options, runner *command, GPtrArray *subjects,
                    fdotap_recording **ret, unsigned *ret_runs);
