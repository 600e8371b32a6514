// Turns a branch stack into triples (source, target, next source), each counted in its binary.
#pragma once

#include "collector/processes.h"

// Returns the number of entries left out as empty, wrong-path or duplicated.
size_t branch_stack_count(processes *table, uint32_t pid, const struct sample_event *sample,
                          bool is_second_half);
