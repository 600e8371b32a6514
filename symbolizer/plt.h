// The stubs of the procedure linkage table. They have no symbols, so each is named by the
// relocation of the GOT slot that it jumps through. Entry sizes differ by linker and are not
// reliably stated, so stubs are found by decoding.
#pragma once

#include "core/elf_file.h"

struct plt_stub {
    uint64_t address, size;
    const char *target; // In the file's memory. NULL for a local indirect function.
    uint64_t resolver;  // The address of that function's resolver.
};

// The sections that hold stubs. NULL-ended.
extern const char *const plt_section_names[];

// The stubs (struct plt_stub) that have a relocation. The table's header has none.
GArray *plt_stubs(const elf_file *binary);
