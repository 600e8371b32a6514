#include "collector/lookahead/interpreter/memory/reserve.h"

#include <glib.h>
#include <stdint.h>
#include <sys/mman.h>

enum { HUGE_PAGE = 2 << 20 };

static size_t whole_huge_pages(size_t size) {
    return (size + HUGE_PAGE - 1) & ~(size_t)(HUGE_PAGE - 1);
}

void *reserve_region(size_t size) {
    size = whole_huge_pages(size);
    uint8_t *mapped = mmap(NULL, size + HUGE_PAGE, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mapped == MAP_FAILED)
        g_error("cannot reserve %zu bytes", size);
    size_t lead = whole_huge_pages((uintptr_t)mapped) - (uintptr_t)mapped;
    uint8_t *region = mapped + lead;
    if (lead)
        munmap(mapped, lead);
    munmap(region + size, HUGE_PAGE - lead);
    // Clearing a further huge page in the middle of a trace would overrun its deadline.
    madvise(region, size, MADV_NOHUGEPAGE);
    madvise(region, HUGE_PAGE, MADV_HUGEPAGE);
    madvise(region, size, MADV_DONTFORK);
    *(volatile uint8_t *)region = 0;
    return region;
}

void release_region(void *region, size_t size) {
    munmap(region, whole_huge_pages(size));
}
