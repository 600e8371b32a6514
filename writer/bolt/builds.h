// Telling that two profiles of branches come from different builds. fdata names no build, and the
// sum of two builds' offsets makes llvm-bolt discard the functions that changed.
//
// Other workloads take other paths, so it is no sign that two profiles differ. It is one if they
// contradict each other: one ran straight through some code, where the other has branches.
#pragma once

#include "core/array.h"
#include "writer/bolt/fdata.h"

// Counts below this may be the loose ends of traces, or corrupt entries.
#define BUILDS_MIN_COUNT 16
// So much of a function's branches must be contradicted.
#define BUILDS_MIN_SHARE 0.25

DEFINE_ARRAY(fdata_record_array, struct fdata_record);

// The name of a function in which the two contradict each other, or FDATA_UNKNOWN. Both number
// their names alike, and the counts are those that were observed, without weights.
uint32_t builds_find_conflict(const fdata_record_array *a, const fdata_record_array *b);

// Whether the records account for how each hot branch was reached. If they do not, as in a profile
// that was filtered, a gap between them does not prove that code is straight.
bool builds_flow_is_whole(const fdata_record_array *records);
