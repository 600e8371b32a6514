// Whether a recording is enough to optimize a binary with, why, and what to do about it. `record`,
// `report` and `optimize` all give this verdict, in these words.
#pragma once

#include "writer/evidence.h"

#include <jansson.h>

struct verdict {
    const struct recorded_binary *binary; // Borrowed. NULL if the level is EVIDENCE_EMPTY.
    enum evidence_level level;
    struct evidence evidence;
    double length_factor;          // Record this many times as long; 1 if that would not help.
    char reason[512], advice[512]; // Full sentences. The advice may be empty.
};

// `binary` is NULL for the recording's default binary. No file is opened.
struct verdict verdict_of(const fdotap_recording *recording, const struct recorded_binary *binary);

// One line: a warning if the verdict is thin or empty, else information.
void verdict_log(const struct verdict *verdict);

// The object that docs/report.md describes, less what only the binary's file can tell.
json_t *verdict_to_json(const struct verdict *verdict);
