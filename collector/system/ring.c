#include "collector/system/ring.h"

#include <sys/mman.h>
#include <unistd.h>

bool ring_map(struct ring *ring, int fd, size_t pages) {
    size_t page_size = sysconf(_SC_PAGESIZE);
    ring->control = kernel->map(fd, (pages + 1) * page_size);
    if (!ring->control)
        return false;
    ring->fd = fd;
    ring->data = (const uint8_t *)ring->control + page_size;
    ring->size = pages * page_size;
    ring->head = ring->position = ring->control->data_tail;
    ring->joined = g_malloc(UINT16_MAX + 1);
    return true;
}

void ring_unmap(struct ring *ring) {
    if (ring->control)
        munmap(g_steal_pointer(&ring->control), ring->size + sysconf(_SC_PAGESIZE));
    g_clear_pointer(&ring->joined, g_free);
}

static uint64_t written(const struct ring *ring) {
    return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
}

static const struct perf_event_header *end_pass(struct ring *ring) {
    ring->position = ring->head;
    __atomic_store_n(&ring->control->data_tail, ring->position, __ATOMIC_RELEASE);
    return NULL;
}

const struct perf_event_header *ring_next(struct ring *ring) {
    if (ring->head == ring->control->data_tail) // Between passes.
        ring->head = written(ring);
    if (ring->position == ring->head)
        return end_pass(ring);
    // Records are multiples of 8 bytes long, so a header never wraps.
    size_t offset = ring->position & (ring->size - 1);
    const struct perf_event_header *record = (const void *)(ring->data + offset);
    size_t size = record->size;
    if (!size || size % 8 || size > MIN(ring->head - ring->position, ring->size))
        return end_pass(ring);
    ring->position += size;
    size_t before_end = ring->size - offset;
    if (size <= before_end)
        return record;
    memcpy(ring->joined, record, before_end);
    memcpy((uint8_t *)ring->joined + before_end, ring->data, size - before_end);
    return ring->joined;
}

bool ring_has_more(const struct ring *ring) {
    return written(ring) != ring->position;
}
