// Reads the ring buffer into which the kernel writes one CPU's records. A ring belongs to one
// thread at a time.
#pragma once

#include "collector/system/kernel.h"

struct ring {
    int cpu;
    int fd; // Polls readable at a wake-up. It never hangs up, whichever threads exit.
    struct perf_event_mmap_page *control;
    const uint8_t *data;
    size_t size;
    uint64_t head, position;
    void *joined; // A record that wraps around is put together here.
};

// Maps `pages` of data, a power of two. The descriptor stays the caller's. False and errno if not.
bool ring_map(struct ring *ring, int fd, size_t pages);
void ring_unmap(struct ring *ring);

// The next record, valid until the next call. NULL when those that were there at the first call
// are used up; their room is then the kernel's again, and the next call looks anew.
const struct perf_event_header *ring_next(struct ring *ring);

// Whether the kernel has written anything after the last record returned.
bool ring_has_more(const struct ring *ring);
