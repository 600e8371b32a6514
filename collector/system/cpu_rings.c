#include "collector/system/cpu_rings.h"

#include "collector/system/refusal.h"

#include <errno.h>
#include <unistd.h>

enum { LEAST_PAGES = 2, MOST_SPARE_BYTES = 128 << 10 };

static size_t page_size(void) {
    return sysconf(_SC_PAGESIZE);
}

struct ring *cpu_rings_find(const ring_array *rings, int cpu) {
    for (size_t i = 0; i < rings->count; i++)
        if (rings->items[i].cpu == cpu)
            return &rings->items[i];
    return NULL;
}

static void close_ring(struct ring *ring) {
    ring_unmap(ring);
    kernel->close(ring->fd);
}

static void close_from(ring_array *rings, size_t first) {
    for (size_t i = first; i < rings->count; i++)
        close_ring(&rings->items[i]);
    g_array_set_size(&rings->raw, first);
}

void cpu_rings_free(ring_array *rings) {
    if (rings)
        close_from(rings, 0);
    ring_array_free(rings);
}

// Sets `*ret_is_too_large` on an error that smaller rings may not meet.
static fdotap_error *open_ring(int cpu, const struct perf_event_attr *writer, size_t pages,
                               struct ring *ret, bool *ret_is_too_large) {
    bool chooses_bytes = writer->watermark && writer->wakeup_watermark;
    struct perf_event_attr owner = kernel_idle_event();
    owner.use_clockid = writer->use_clockid;
    owner.clockid = writer->clockid;
    owner.watermark = true;
    owner.wakeup_watermark = chooses_bytes ? writer->wakeup_watermark : pages * page_size() / 4;
    int fd = kernel->open(&owner, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return refusal_of_open(errno, "a sample buffer", &owner, 0);
    *ret = (struct ring){.cpu = cpu, .fd = fd};
    if (ring_map(ret, fd, pages))
        return NULL;
    int errnum = errno;
    kernel->close(fd);
    *ret_is_too_large = errnum == EPERM || errnum == ENOMEM;
    return refusal_of_ring(errnum);
}

// What is left depends on this user's other processes, so only the kernel can tell. This asks it
// for half as much again as the new rings took, and gives that back.
static fdotap_error *try_spare_room(size_t ring_count, const struct perf_event_attr *writer,
                                    size_t pages, bool *ret_is_too_large) {
    size_t wanted = ring_count * MIN(pages / 2, MOST_SPARE_BYTES / page_size());
    size_t spare_pages = 1;
    while (spare_pages < wanted)
        spare_pages *= 2;
    struct ring spare;
    TRY(open_ring(-1, writer, spare_pages, &spare, ret_is_too_large));
    close_ring(&spare);
    return NULL;
}

static fdotap_error *add_of_size(ring_array *rings, const cpu_array *cpus,
                                 const struct perf_event_attr *writer, size_t pages,
                                 bool *ret_is_too_large) {
    size_t first = rings->count;
    for (size_t i = 0; i < cpus->count; i++) {
        if (cpu_rings_find(rings, cpus->items[i]))
            continue;
        struct ring ring;
        TRY(open_ring(cpus->items[i], writer, pages, &ring, ret_is_too_large));
        ring_array_append(rings, ring);
    }
    if (pages <= LEAST_PAGES || rings->count == first)
        return NULL;
    return try_spare_room(rings->count - first, writer, pages, ret_is_too_large);
}

// All rings shrink together, so that the first CPUs do not use up the locked memory.
fdotap_error *cpu_rings_add(ring_array *rings, const cpu_array *cpus,
                            const struct perf_event_attr *writer, size_t size) {
    size_t first = rings->count;
    for (size_t pages = MAX(size / page_size(), 1);; pages /= 2) {
        bool is_too_large = false;
        g_autoptr(fdotap_error) err = add_of_size(rings, cpus, writer, pages, &is_too_large);
        if (!err)
            return NULL;
        close_from(rings, first);
        if (!is_too_large || pages <= LEAST_PAGES)
            return g_steal_pointer(&err);
    }
}
