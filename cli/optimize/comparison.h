// Runs the old and the new binaries in turns, for their times and their behaviour.
#pragma once

#include "cli/optimize/runner.h"
#include "core/statistics.h"

enum pace { PACE_FASTER, PACE_WITHIN_NOISE, PACE_SLOWER };

struct timing {
    unsigned rounds;
    double seconds[SIDES];  // Geometric means.
    struct interval change; // -0.1 is a tenth less time.
    enum pace pace;
};

struct comparison_request {
    runner *command;
    const substitution *binaries;
    unsigned rounds; // 0 to choose by how long the first round takes.
};

// Fails if the new binaries behave differently. The findings are in the runner.
fdotap_error *compare(const struct comparison_request *request, struct timing *ret);
