// Keeps the pages of a mapped file from piling up in the process's memory while a section is read
// in order. So memory follows the largest unit, not the sum of all. The bytes stay readable.
#pragma once

#include <libelf.h>
#include <stdint.h>

struct page_trail {
    Elf *elf;        // May be NULL.
    uint64_t offset; // In the section, when pages were last dropped.
};

// Says that reading has come to this offset in the section.
void page_trail_move(struct page_trail *trail, uint64_t offset);
