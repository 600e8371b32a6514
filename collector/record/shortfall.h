// Tells the user what a finished recording lacks, and why.
#pragma once

#include "collector/record/run_facts.h"
#include "core/recording.h"

// Warns of lost samples and, if no binary has any, of the cause.
void shortfall_warn(const fdotap_recording *recording, const struct run_facts *facts);
