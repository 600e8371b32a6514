// The addresses that an entry covers, in any of DWARF's three notations.
#pragma once

#include "core/array.h"
#include "symbolizer/dwarf/entry.h"
#include "symbolizer/inline_stacks.h"

DEFINE_ARRAY(range_array, struct code_range);

// Appends the ranges that are not empty, in DWARF's order. Damage is noted in the entry's unit.
void entry_ranges(const struct entry *entry, range_array *ranges);
