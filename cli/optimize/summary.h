// What `optimize` found, as the JSON object that docs/optimize.md describes. The text is made from
// that object, so the two agree.
#pragma once

#include "cli/optimize/comparison.h"

#include <jansson.h>

struct outcome {
    const GPtrArray *subjects;
    unsigned recorded_runs;
    const fdotap_recording *training;
    const fdotap_recording *recordings[SIDES];
    // These and the second recording are NULL if nothing was compared.
    const struct timing *timing;
    const aspect_array *behaviour;
};

fdotap_error *summary_make(const struct outcome *outcome, json_t **ret);

void summary_print(const json_t *summary);
