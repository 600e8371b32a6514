// The address space of a held thread: what is mapped where, and safe reads of single pages.
//
// Pages are read through /proc/TID/mem: unlike process_vm_readv, it fails instead of waiting where
// userfaultfd owns a missing page, and it does not unshare pages after a fork. It would read device
// memory, though, so the mapping is looked up first. A descriptor stays with the address space that
// it was opened on, so the files are opened again unless the caller vouches for the mappings.
//
// Linux 6.11 answers for one address at a time (PROCMAP_QUERY). Older kernels only list all
// mappings as text. A list that is slow to read is kept for a while, and as it may be out of date,
// only resident pages are then read, by a call that refuses device memory.
#pragma once

#include "collector/lookahead/interpreter/interpreter.h"
#include "core/array.h"

// Memory is copied in units of the smallest page that Linux has, whatever this kernel's page is.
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
    uint64_t last_use; // The number of the run that last listed it as used.
    enum area_kind kind;
    bool readable, writable, executable, shared;
    bool is_plain_file; // A private mapping of a file on a disk, where userfaultfd has no say.
};
DEFINE_ARRAY(area_array, struct area);
DEFINE_ARRAY(used_mapping_array, struct used_mapping);

// The text of /proc/PID/maps, parsed.
struct area_listing {
    pid_t pid;
    uint64_t expiry;
    area_array *areas;
};

struct remote {
    pid_t pid, tid;
    int memory_fd, maps_fd, pagemap_fd;
    bool can_query;
    uint64_t mappings_key, runs, deadline;
    // In order of address: the answers to queries so far, or else one of the listings.
    area_array *areas, *answers;
    uint64_t areas_time, areas_run; // When they were begun.
    bool areas_are_exact;
    struct area_listing listings[8];
    used_mapping_array *used; // By this run.
};

void remote_init(struct remote *remote);
void remote_deinit(struct remote *remote);

// The deadline bounds the listing of mappings.
bool remote_begin(struct remote *remote, const struct link_request *request, pid_t tid);

// The area at `address`, or the main stack if it would grow to there. False if there is none.
bool remote_find(struct remote *remote, uint64_t address, struct area *ret);

// `area` is what remote_find gave for the page at `address`, and is not opaque.
bool remote_read_page(struct remote *remote, const struct area *area, uint64_t address,
                      uint8_t *ret);

struct page_transfer {
    uint64_t address;
    uint8_t *copy;
};

// Reads pages in one call, and returns how many, from the first. It would wait for userfaultfd, so
// it is for pages of private files, and for those that the thread has just used.
#define REMOTE_BATCH 48
size_t remote_read_batch(struct remote *remote, const struct page_transfer *pages, size_t count);
