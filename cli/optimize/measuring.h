// Records the old and the new binaries until their rates of taken branches are known well.
#pragma once

#include "cli/optimize/runner.h"

struct measuring_request {
    runner *command;
    const substitution *binaries;
    const GPtrArray *subjects;
    const fdotap_recording *training; // It counts towards the original's.
    unsigned training_runs;
};

// Fails if the new binaries did not run. The caller frees both recordings, also then.
fdotap_error *measure_sides(const struct measuring_request *request, fdotap_recording *ret[SIDES]);
