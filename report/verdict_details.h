// What `report` adds to the verdict: how many functions are well covered, and notes on what the
// recording leaves out.
#pragma once

#include "report/hot_code.h"
#include "report/verdict.h"

// The report's "verdict" object. `functions` are from hot_functions.
json_t *verdict_details_to_json(const struct verdict *verdict, const fdotap_recording *recording,
                                const GPtrArray *views, const GArray *functions);
