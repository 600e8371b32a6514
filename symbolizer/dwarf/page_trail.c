#include "symbolizer/dwarf/page_trail.h"

#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

#define STRIDE (4 << 20)

// Drops all pages, not those just read: one touch can map 2 MiB of the page cache around it.
void page_trail_move(struct page_trail *trail, uint64_t offset) {
    if (MAX(offset, trail->offset) - MIN(offset, trail->offset) < STRIDE)
        return;
    trail->offset = offset;
    size_t size;
    char *mapping = elf_rawfile(trail->elf, &size);
    // Where libelf cannot map a file it reads it into a block from malloc, which must be kept.
    if (mapping && (uintptr_t)mapping % (size_t)getpagesize() == 0)
        madvise(mapping, size, MADV_DONTNEED);
}
