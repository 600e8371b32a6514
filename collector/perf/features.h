// The parts of the perf interface that are newer than the oldest kernel that we support.
#pragma once

#include "collector/system/kernel.h"

// Linux 6.0 and 6.8, which may be newer than the headers that we build with.
#define READ_FORMAT_LOST (UINT64_C(1) << 4)
#define BRANCH_SAMPLE_COUNTERS (UINT64_C(1) << 19)

// Asks the kernel about each such part that `attr` uses, and replaces those that it lacks.
void features_fit(struct perf_event_attr *attr);
