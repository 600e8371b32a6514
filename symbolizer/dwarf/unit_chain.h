// The units of .debug_info form a chain: each header's length leads to the next. One damaged header
// would hide every later unit from libdw, so the chain is checked first, and mended by searching
// for the next place where it goes on.
#pragma once

#include <libelf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct unit_chain {
    const uint8_t *data;
    size_t size;
    uint64_t abbreviations_size; // Of .debug_abbrev.
    Elf *file;                   // Its pages are dropped along the way. May be NULL.
};

bool unit_chain_is_whole(const struct unit_chain *chain);

// Corrects wrong lengths, and turns units with other damage to their headers into units without
// entries. `data` is the chain's own, writable.
void unit_chain_mend(const struct unit_chain *chain, uint8_t *data);
