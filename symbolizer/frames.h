// What the unwind tables tell about code: where functions start and end, also those without a
// symbol, and where exceptions land.
#pragma once

#include "core/elf_file.h"

// One FDE.
struct frame {
    uint64_t address, size;
    uint64_t lsda; // The address of its exception table, or 0.
};

// The entries of .eh_frame (struct frame) by address, one for each. Damaged ones are left out.
GArray *frames_read(const elf_file *binary);

// Appends the addresses (uint64_t) of the landing pads that a function's exception table names.
void frames_landing_pads(const elf_file *binary, uint64_t function, uint64_t lsda, GArray *pads);
