#include "collector/lookahead/interpreter/memory/remote.h"

#include "core/clock.h"
#include "core/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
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
};
#define PAGEMAP_PRESENT (UINT64_C(1) << 63)

void remote_init(struct remote *remote) {
    *remote = (struct remote){.memory_fd = -1, .maps_fd = -1, .pagemap_fd = -1};
    auto_fd int maps = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    struct area_query query = {.size = sizeof query, .query_flags = QUERY_COVERING_OR_NEXT};
    remote->can_query = ioctl(maps, AREA_QUERY, &query) == 0;
    g_autofree char *self = g_file_read_link("/proc/self", NULL);
    remote->proc_is_ours = self && strtol(self, NULL, 10) == getpid();
    for (size_t i = 0; i < G_N_ELEMENTS(remote->listings); i++)
        remote->listings[i].areas = g_array_new(false, false, sizeof(struct area));
}

void remote_deinit(struct remote *remote) {
    for (size_t i = 0; i < G_N_ELEMENTS(remote->listings); i++)
        g_array_unref(remote->listings[i].areas);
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

// "START-END rwxp OFFSET MAJOR:MINOR INODE   NAME", from the kernel.
static struct area parse_area(char *line) {
    struct area area = {.start = strtoull(line, &line, 16)};
    area.end = strtoull(line + 1, &line, 16);
    area.readable = line[1] == 'r';
    area.writable = line[2] == 'w';
    area.executable = line[3] == 'x';
    area.shared = line[4] == 's';
    area.offset = strtoull(line + 5, &line, 16);
    unsigned device_major = strtoul(line, &line, 16);
    area.device = makedev(device_major, strtoul(line + 1, &line, 16));
    area.inode = strtoull(line, &line, 10);
    classify(&area, line + strspn(line, " "));
    return area;
}

// False if the list is cut short.
static bool read_listing(int fd, uint64_t deadline, GArray *areas) {
    char text[2 * PATH_MAX];
    size_t kept = 0;
    g_array_set_size(areas, 0);
    while (kept < sizeof text && !(deadline && monotonic_ns() > deadline)) {
        ssize_t size = read(fd, text + kept, sizeof text - kept);
        if (size <= 0)
            return size == 0;
        char *line = text, *end = text + kept + size;
        for (char *newline; (newline = memchr(line, '\n', end - line)); line = newline + 1) {
            *newline = '\0';
            struct area area = parse_area(line);
            g_array_append_val(areas, area);
        }
        kept = end - line;
        memmove(text, line, kept);
    }
    return false;
}

static void choose_listing(struct remote *remote, uint64_t deadline) {
    uint64_t now = monotonic_ns();
    struct area_listing *oldest = remote->listings;
    for (size_t i = 0; i < G_N_ELEMENTS(remote->listings); i++) {
        struct area_listing *listing = &remote->listings[i];
        if (listing->pid == remote->pid && now < listing->expiry) {
            remote->listing = listing;
            remote->listing_is_exact = false;
            return;
        }
        if (listing->expiry < oldest->expiry)
            oldest = listing;
    }
    remote->listing = oldest;
    remote->listing_is_exact = read_listing(remote->maps_fd, deadline, oldest->areas);
    uint64_t cost = monotonic_ns() - now;
    oldest->pid = remote->pid;
    oldest->expiry = cost > QUICK_LISTING_NS ? now + MIN(cost, 1000000) * LISTING_LIFETIME : 0;
}

bool remote_open(struct remote *remote, pid_t pid, pid_t tid, uint64_t deadline) {
    remote->pid = pid;
    remote->tid = tid;
    remote->recent_count = 0;
    if (!remote->proc_is_ours)
        return false;
    remote->memory_fd = open_proc(remote, "mem");
    remote->maps_fd = open_proc(remote, "maps");
    if (remote->memory_fd < 0 || remote->maps_fd < 0)
        return false;
    if (!remote->can_query)
        choose_listing(remote, deadline);
    return true;
}

void remote_close(struct remote *remote) {
    fd_clear(&remote->memory_fd);
    fd_clear(&remote->maps_fd);
    fd_clear(&remote->pagemap_fd);
}

// The area at `address`, or else the next one.
static bool query_area(struct remote *remote, uint64_t address, struct area *ret) {
    for (size_t i = MIN(remote->recent_count, G_N_ELEMENTS(remote->recent)); i--;) {
        if (address >= remote->recent[i].start && address < remote->recent[i].end) {
            *ret = remote->recent[i];
            return true;
        }
    }
    char name[PATH_MAX];
    name[0] = '\0';
    struct area_query query = {.size = sizeof query,
                               .query_flags = QUERY_COVERING_OR_NEXT,
                               .address = address,
                               .name_size = sizeof name,
                               .name = (uintptr_t)name};
    if (ioctl(remote->maps_fd, AREA_QUERY, &query) < 0)
        return false;
    *ret = (struct area){.start = query.start,
                         .end = query.end,
                         .offset = query.offset,
                         .device = makedev(query.device_major, query.device_minor),
                         .inode = query.inode,
                         .readable = query.flags & QUERY_READABLE,
                         .writable = query.flags & QUERY_WRITABLE,
                         .executable = query.flags & QUERY_EXECUTABLE,
                         .shared = query.flags & QUERY_SHARED};
    classify(ret, name);
    remote->recent[remote->recent_count++ % G_N_ELEMENTS(remote->recent)] = *ret;
    return true;
}

// The area at `address`, or else the next one.
static bool search_listing(const GArray *areas, uint64_t address, struct area *ret) {
    size_t low = 0, high = areas->len;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (g_array_index(areas, struct area, middle).end <= address)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < areas->len)
        *ret = g_array_index(areas, struct area, low);
    return low < areas->len;
}

static bool is_exact(const struct remote *remote) {
    return remote->can_query || remote->listing_is_exact;
}

bool remote_find(struct remote *remote, uint64_t address, struct area *ret) {
    bool found = remote->can_query ? query_area(remote, address, ret)
                                   : search_listing(remote->listing->areas, address, ret);
    if (found && address >= ret->start)
        return true;
    if (is_exact(remote))
        return found && ret->kind == AREA_MAIN_STACK && ret->start - address <= STACK_GROWTH;
    // It may be newer than the list. Reading it will tell.
    *ret = (struct area){.start = page_start(address),
                         .end = page_start(address) + PAGE_BYTES,
                         .readable = true,
                         .writable = true,
                         .executable = true};
    return true;
}

static size_t read_batch(pid_t tid, const uint64_t *addresses, size_t count, uint8_t *ret) {
    struct iovec local = {ret, count * PAGE_BYTES}, pages[REMOTE_BATCH];
    for (size_t i = 0; i < count; i++)
        pages[i] = (struct iovec){(void *)(uintptr_t)addresses[i], PAGE_BYTES};
    ssize_t size = process_vm_readv(tid, &local, 1, pages, count, 0);
    return size < 0 ? 0 : (size_t)size / PAGE_BYTES;
}

static bool is_resident(struct remote *remote, uint64_t address) {
    if (remote->pagemap_fd < 0)
        remote->pagemap_fd = open_proc(remote, "pagemap");
    uint64_t entry;
    off_t position = (off_t)(address / PAGE_BYTES * sizeof entry);
    return pread(remote->pagemap_fd, &entry, sizeof entry, position) == sizeof entry &&
           (entry & PAGEMAP_PRESENT);
}

bool remote_read_page(struct remote *remote, const struct area *area, uint64_t address,
                      uint8_t *ret) {
    if (!is_exact(remote))
        return is_resident(remote, address) && read_batch(remote->tid, &address, 1, ret);
    if (address < area->start) { // The stack has yet to grow to here.
        memset(ret, 0, PAGE_BYTES);
        return true;
    }
    return pread(remote->memory_fd, ret, PAGE_BYTES, (off_t)address) == PAGE_BYTES;
}

size_t remote_read_file_pages(struct remote *remote, const uint64_t *addresses, size_t count,
                              uint8_t *ret) {
    return is_exact(remote) ? read_batch(remote->tid, addresses, count, ret) : 0;
}
