// Whether a recording is enough to optimize with. The evidence is the overlap of its two halves,
// into which the samples fell at random: what chance alone changes between them, it would also
// change between this recording and the next. docs/report.md says how the limits were set.
#pragma once

#include "report/hot_code.h"

#include <jansson.h>

// The "verdict" object of the report, for the main binary. `functions` are from hot_functions.
json_t *verdict_to_json(const fdotap_recording *recording, const GPtrArray *views,
                        const GArray *functions);
