#include "collector/lookahead/interpreter/memory/remote.h"

#include "collector/system/maps.h"
#include "core/clock.h"
#include "core/fd.h"
#include "core/sorted.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>

// struct procmap_query of Linux 6.11, which older headers lack.
struct area_query {
    uint64_t size, query_flags, address;
    uint64_t start, end, flags, page_size, offset, inode;
    uint32_t device_major, device_minor, name_size, build_id_size;
    uint64_t name, build_id;
};
#define AREA_QUERY _IOWR('f', 17, struct area_query)
enum {
    QUERY_READABLE = 1,
    QUERY_WRITABLE = 2,
    QUERY_EXECUTABLE = 4,
    QUERY_SHARED = 8,
    QUERY_COVERING_OR_NEXT = 16,
};

enum {
    STACK_GROWTH = 1 << 20,    // The kernel keeps this much free below the main stack.
    QUICK_LISTING_NS = 150000, // A listing that takes longer is kept,
    LISTING_LIFETIME = 2000,   // for this many times as long as it took.
    // Other threads may change the mappings, so they are trusted for no longer than a long trace.
    TRUSTED_NS = 20000000,
};
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)

void remote_init(struct remote *remote) {
    *remote = (struct remote){.memory_fd = -1, .maps_fd = -1, .pagemap_fd = -1};
    auto_fd int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    struct area_query query = {.size = sizeof query, .query_flags = QUERY_COVERING_OR_NEXT};
    remote->can_query = ioctl(maps, AREA_QUERY, &query) == 0;
    remote->answers = area_array_new();
    remote->used = used_mapping_array_new();
    for (size_t i = 0; i < G_N_ELEMENTS(remote->listings); i++)
        remote->listings[i].areas = area_array_new();
}

static void close_files(struct remote *remote) {
    fd_clear(&remote->memory_fd);
    fd_clear(&remote->maps_fd);
    fd_clear(&remote->pagemap_fd);
}

void remote_deinit(struct remote *remote) {
    close_files(remote);
    area_array_free(remote->answers);
    used_mapping_array_free(remote->used);
    for (size_t i = 0; i < G_N_ELEMENTS(remote->listings); i++)
        area_array_free(remote->listings[i].areas);
}

static int open_proc(const struct remote *remote, const char *name) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", remote->tid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static enum area_kind kind_of(const char *name) {
    static const struct {
        const char *prefix;
        enum area_kind kind;
    } rules[] = {
        {"/dev/shm/", AREA_ORDINARY},
        {"/dev/zero", AREA_ORDINARY},
        {"/dev/hugepages", AREA_ORDINARY},
        {"/dev/", AREA_OPAQUE},
        {"/sys/", AREA_OPAQUE},
        {"/proc/", AREA_OPAQUE},
        {"/dmabuf", AREA_OPAQUE},
        {"/[aio]", AREA_OPAQUE},
        {"/", AREA_ORDINARY},
        {"[heap]", AREA_ORDINARY},
        {"[anon", AREA_ORDINARY},
        {"[stack]", AREA_MAIN_STACK},
        {"[vdso]", AREA_VDSO},
    };
    for (size_t i = 0; *name && i < G_N_ELEMENTS(rules); i++)
        if (g_str_has_prefix(name, rules[i].prefix))
            return rules[i].kind;
    return *name ? AREA_OPAQUE : AREA_ORDINARY;
}

static void classify(struct area *area, const char *name) {
    area->kind = kind_of(name);
    area->is_plain_file = area->kind == AREA_ORDINARY && area->inode && !area->shared &&
                          !g_str_has_prefix(name, "/dev/") && !g_str_has_prefix(name, "/memfd:");
}

static void add_listed_area(area_array *areas, char *text) {
    struct maps_line line;
    if (!maps_parse_line(text, &line))
        return;
    const struct mapping_event *mapping = &line.mapping;
    struct area area = {.start = mapping->start,
                        .end = mapping->start + mapping->size,
                        .offset = mapping->offset,
                        .device = makedev(mapping->device_major, mapping->device_minor),
                        .inode = mapping->inode,
                        .readable = line.is_readable,
                        .writable = line.is_writable,
                        .executable = mapping->is_code,
                        .shared = line.is_shared};
    classify(&area, mapping->path);
    area_array_append(areas, area);
}

// False if the list is cut short.
static bool read_listing(int fd, uint64_t deadline, area_array *areas) {
    char text[2 * PATH_MAX];
    size_t kept = 0;
    g_array_set_size(&areas->raw, 0);
    lseek(fd, 0, SEEK_SET);
    while (kept < sizeof text && !(deadline && monotonic_ns() > deadline)) {
        ssize_t size = read(fd, text + kept, sizeof text - kept);
        if (size <= 0)
            return size == 0;
        char *line = text, *end = text + kept + size;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            add_listed_area(areas, line);
        }
        kept = end - line;
        memmove(text, line, kept);
    }
    return false;
}

static void choose_listing(struct remote *remote, uint64_t now) {
    struct area_listing *oldest = remote->listings;
    for (size_t i = 0; i < G_N_ELEMENTS(remote->listings); i++) {
        struct area_listing *listing = &remote->listings[i];
        if (listing->pid == remote->pid && now < listing->expiry) {
            remote->areas = listing->areas;
            remote->areas_are_exact = false;
            return;
        }
        if (listing->expiry < oldest->expiry)
            oldest = listing;
    }
    remote->areas = oldest->areas;
    remote->areas_are_exact = read_listing(remote->maps_fd, remote->deadline, oldest->areas);
    uint64_t cost = monotonic_ns() - now;
    oldest->pid = remote->pid;
    oldest->expiry = cost > QUICK_LISTING_NS ? now + MIN(cost, 1000000) * LISTING_LIFETIME : 0;
}

static void renew_areas(struct remote *remote) {
    remote->areas_time = monotonic_ns();
    remote->areas_run = remote->runs;
    if (!remote->can_query) {
        choose_listing(remote, remote->areas_time);
        return;
    }
    remote->areas = remote->answers;
    remote->areas_are_exact = true;
    g_array_set_size(&remote->answers->raw, 0);
}

bool remote_begin(struct remote *remote, const struct link_request *request, pid_t tid) {
    bool is_unchanged = request->mappings_key && request->mappings_key == remote->mappings_key;
    remote->pid = request->pid;
    remote->tid = tid;
    remote->deadline = request->deadline;
    remote->mappings_key = 0;
    remote->runs++;
    g_array_set_size(&remote->used->raw, 0);
    if (!is_unchanged) {
        close_files(remote);
        remote->memory_fd = open_proc(remote, "mem");
        remote->maps_fd = open_proc(remote, "maps");
    }
    if (remote->memory_fd < 0 || remote->maps_fd < 0)
        return false;
    remote->mappings_key = request->mappings_key;
    if (!is_unchanged || monotonic_ns() - remote->areas_time > TRUSTED_NS)
        renew_areas(remote);
    return true;
}

// The index of the area at `address`, or else of the next one.
static size_t index_of(const area_array *areas, uint64_t address) {
    return COUNT_UP_TO(areas->items, areas->count, .end, address);
}

// Asks for the area at `address`, or else the next one, and puts it in place of what it overlaps.
static void query_area(struct remote *remote, uint64_t address) {
    char name[PATH_MAX];
    name[0] = '\0';
    struct area_query query = {.size = sizeof query,
                               .query_flags = QUERY_COVERING_OR_NEXT,
                               .address = address,
                               .name_size = sizeof name,
                               .name = (uintptr_t)name};
    if (ioctl(remote->maps_fd, AREA_QUERY, &query) < 0)
        return;
    struct area area = {.start = query.start,
                        .end = query.end,
                        .offset = query.offset,
                        .device = makedev(query.device_major, query.device_minor),
                        .inode = query.inode,
                        .readable = query.flags & QUERY_READABLE,
                        .writable = query.flags & QUERY_WRITABLE,
                        .executable = query.flags & QUERY_EXECUTABLE,
                        .shared = query.flags & QUERY_SHARED};
    classify(&area, name);
    area_array *areas = remote->answers;
    size_t first = index_of(areas, area.start);
    size_t end = COUNT_BELOW(areas->items, areas->count, .start, area.end);
    if (first < end)
        g_array_remove_range(&areas->raw, first, end - first);
    g_array_insert_val(&areas->raw, first, area);
}

// The known area at `address`, or else the next one, or NULL.
static struct area *known_area(const struct remote *remote, uint64_t address) {
    size_t index = index_of(remote->areas, address);
    return index < remote->areas->count ? &remote->areas->items[index] : NULL;
}

static bool covers(const struct area *area, uint64_t address) {
    return area && address >= area->start;
}

static void note_use(struct remote *remote, struct area *area, uint64_t address) {
    if (area->last_use == remote->runs)
        return;
    area->last_use = remote->runs;
    used_mapping_array_append(remote->used,
                              (struct used_mapping){.address = address,
                                                    .inode = area->inode,
                                                    .offset = area->offset + address - area->start,
                                                    .is_code = area->executable});
}

bool remote_find(struct remote *remote, uint64_t address, struct area *ret) {
    struct area *area = known_area(remote, address);
    if (!covers(area, address)) {
        if (remote->can_query)
            query_area(remote, address);
        else if (remote->areas_run != remote->runs)
            renew_areas(remote);
        area = known_area(remote, address);
    }
    if (area)
        *ret = *area;
    if (covers(area, address)) {
        note_use(remote, area, address);
        return true;
    }
    if (remote->areas_are_exact)
        return area && area->kind == AREA_MAIN_STACK && area->start - address <= STACK_GROWTH;
    // It may be newer than the list. Reading it will tell.
    *ret = (struct area){.start = page_start(address),
                         .end = page_start(address) + PAGE_BYTES,
                         .readable = true,
                         .writable = true,
                         .executable = true};
    return true;
}

static size_t read_batch(pid_t tid, const struct page_transfer *pages, size_t count) {
    struct iovec ours[REMOTE_BATCH], theirs[REMOTE_BATCH];
    for (size_t i = 0; i < count; i++) {
        ours[i] = (struct iovec){pages[i].copy, PAGE_BYTES};
        theirs[i] = (struct iovec){(void *)(uintptr_t)pages[i].address, PAGE_BYTES};
    }
    ssize_t size = process_vm_readv(tid, ours, count, theirs, count, 0);
    return size < 0 ? 0 : (size_t)size / PAGE_BYTES;
}

static bool is_resident(struct remote *remote, uint64_t address) {
    if (remote->pagemap_fd < 0)
        remote->pagemap_fd = open_proc(remote, "pagemap");
    uint64_t entry;
    off_t position = (off_t)(address / getpagesize() * sizeof entry);
    return pread(remote->pagemap_fd, &entry, sizeof entry, position) == sizeof entry &&
           (entry & PAGEMAP_PRESENT);
}

bool remote_read_page(struct remote *remote, const struct area *area, uint64_t address,
                      uint8_t *ret) {
    if (!remote->areas_are_exact)
        return is_resident(remote, address) &&
               read_batch(remote->tid, &(struct page_transfer){address, ret}, 1);
    if (address < area->start) { // The stack has yet to grow to here.
        memset(ret, 0, PAGE_BYTES);
        return true;
    }
    return pread(remote->memory_fd, ret, PAGE_BYTES, (off_t)address) == PAGE_BYTES;
}

size_t remote_read_batch(struct remote *remote, const struct page_transfer *pages, size_t count) {
    return remote->areas_are_exact ? read_batch(remote->tid, pages, count) : 0;
}
