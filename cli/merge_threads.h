// Merges profiles on several threads, for formats where the order makes no difference. Each thread
// makes a sum of its own. The threads take only what goes smoothly: every other input is left to
// the caller, so that messages come as they would without them.
#pragma once

#include "cli/merge_inputs.h"
#include "writer/family.h"

// Adds inputs (struct merge_input) from index `first` on to `sum`, and marks them in `is_done`.
// Returns their number, which is 0 where threads would not pay or the reader lacks `absorb`.
size_t merge_on_threads(const struct profile_reader *reader, void *sum, const GArray *inputs,
                        size_t first, bool *is_done);
