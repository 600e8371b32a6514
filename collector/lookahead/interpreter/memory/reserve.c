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
    // An allocation this large is fresh from the kernel, so clearing it touches nothing.
    uint8_t *allocation = g_malloc0(size + HUGE_PAGE + sizeof allocation);
    uintptr_t start = whole_huge_pages((uintptr_t)allocation + sizeof allocation);
    uint8_t *region = allocation + (start - (uintptr_t)allocation);
    ((uint8_t **)region)[-1] = allocation;
    // Clearing a further huge page in the middle of a link would overrun its deadline.
    madvise(region, size, MADV_NOHUGEPAGE);
    madvise(region, HUGE_PAGE, MADV_HUGEPAGE);
    *(volatile uint8_t *)region = 0;
    return region;
}

void release_region(void *region) {
    g_free(((uint8_t **)region)[-1]);
}
