// The address space of a stopped thread: what is mapped where, and safe reads of single pages.
//
// Files under /proc are opened for each trace, because a descriptor stays with the address space
// that it was opened on, which after a vfork and an exec is the parent's. Pages are read through
// /proc/TID/mem: unlike process_vm_readv, it fails instead of waiting where userfaultfd owns a
// missing page, and it does not unshare pages after a fork. It would read device memory, though,
// so the mapping is looked up first.
//
// Linux 6.11 answers for one address at a time (PROCMAP_QUERY). Older kernels only list all
// mappings as text. A list that is slow to read is kept for a while, and as it may be out of date,
// only resident pages are then read, by a call that refuses device memory.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PAGE_BITS 12
#define PAGE_BYTES (UINT64_C(1) << PAGE_BITS)

static inline uint64_t page_start(uint64_t address) {
    return address & ~(PAGE_BYTES - 1);
}

static inline size_t page_offset(uint64_t address) {
    return address & (PAGE_BYTES - 1);
}

enum area_kind {
    AREA_ORDINARY,
    AREA_MAIN_STACK, // Grows downward.
    AREA_VDSO,
    AREA_OPAQUE, // A device or the kernel's clock data: never read.
};

struct area {
    uint64_t start, end, offset, device, inode;
    enum area_kind kind;
    bool readable, writable, executable, shared;
    bool is_plain_file; // A private mapping of a file on a disk, where userfaultfd has no say.
};

// The text of /proc/PID/maps, parsed.
struct area_listing {
    pid_t pid;
    uint64_t expiry;
    GArray *areas;
};

struct remote {
    pid_t pid, tid;
    int memory_fd, maps_fd, pagemap_fd;
    bool proc_is_ours; // /proc numbers processes as this PID namespace does.
    bool can_query;
    struct area recent[32]; // Answers to this trace's queries.
    size_t recent_count;
    struct area_listing listings[8];
    const struct area_listing *listing; // In use, if the kernel cannot be queried.
    bool listing_is_exact;
};

void remote_init(struct remote *remote);
void remote_deinit(struct remote *remote);

// Call remote_close even if this fails. The deadline bounds the listing of mappings.
bool remote_open(struct remote *remote, pid_t pid, pid_t tid, uint64_t deadline);
void remote_close(struct remote *remote);

// The area at `address`, or the main stack if it would grow to there. False if there is none.
bool remote_find(struct remote *remote, uint64_t address, struct area *ret);

// `area` is what remote_find gave for the page at `address`, and is not opaque.
bool remote_read_page(struct remote *remote, const struct area *area, uint64_t address,
                      uint8_t *ret);

// Reads pages of private file mappings in one call. Returns how many were read, from the first.
#define REMOTE_BATCH 16
size_t remote_read_file_pages(struct remote *remote, const uint64_t *addresses, size_t count,
                              uint8_t *ret);
