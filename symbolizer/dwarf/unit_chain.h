// The units of .debug_info form a chain: each header's length leads to the next. One damaged length
// would hide every later unit from libdw, so the chain is checked first, and mended by searching
// for the next place where it goes on.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool unit_chain_is_whole(const uint8_t *section, size_t size);

// Changes nothing but lengths, and nothing at all in a whole chain.
void unit_chain_mend(uint8_t *section, size_t size);
