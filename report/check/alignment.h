// Finds which lines of a function are still where a sample profile has them.
//
// A profile has no checksums, and after an inserted line most counts still land on some code. But
// it shows which lines have code, which of them have several blocks, and whom they call. The lines
// are aligned with the new build's by that pattern, as runs that have each shifted by one amount.
#pragma once

#include "core/array.h"

#include <stdbool.h>
#include <stdint.h>

struct source_line {
    uint32_t offset;  // From the function's own line.
    uint64_t blocks;  // A bit for each discriminator but 0.
    uint64_t callees; // Bits chosen by the hash of each callee's name.
    bool has_moved;
};
DEFINE_ARRAY(line_array, struct source_line);

// Sorts by offset, and joins the entries of one line.
void lines_normalize(line_array *lines);

// In normalized lines. NULL if that line has no code.
const struct source_line *lines_find(const line_array *lines, int64_t offset);

// Sets `has_moved` in the profile's lines. Both are normalized.
void lines_align(line_array *profile, const line_array *build);
