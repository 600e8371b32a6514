// The memory that one link sees: private copies of the program's pages, made at first use. Stores
// change only the copies. Each byte is known or unknown.
//
// Copying is most of what a short link costs, so copies are kept for the next link of the chain:
// those of read-only files always, and the others if the thread has done nothing in between but
// what the link before foresaw. Of the rest, those that the last link from the same place used are
// copied again in one call, which halves their cost.
//
// Two small direct-mapped tables, one for loads and one for stores, translate the addresses of
// pages that are wholly known, so that the usual access is a comparison and an addition.
#pragma once

#include "collector/lookahead/interpreter/interpreter.h"
#include "collector/lookahead/interpreter/memory/remote.h"

// What the functions of this folder return when the link may go on.
#define STOP_NONE STOP_COUNT

enum { MAX_PRIVATE_PAGES = 4096, TRANSLATION_COUNT = 512 };

struct translation {
    uint64_t page_number;
    uintptr_t to_copy; // Added to an address of the program.
};

struct private_page {
    uint8_t *bytes;
    uint64_t address;
    uint64_t *unknown; // A bit for each byte; valid while `unknown_count` is not 0.
    uint32_t unknown_count;
    bool is_dirty, is_executed, is_shared;
    bool is_constant, is_stale;
    bool is_prefetched; // It is stale only until this link first uses it.
    uint64_t users;     // The `place` of each link that had it copied again.
};

struct page_slot {
    uint64_t key;
    uint16_t page; // An index; none for an opaque area.
    bool is_opaque, is_readable, is_writable;
};

struct pages {
    struct translation loads[TRANSLATION_COUNT], stores[TRANSLATION_COUNT];
    struct remote remote;
    uint64_t deadline; // No page is read after it; 0 for none.
    bool (*has_escaped)(void *context);
    void *context;
    uint64_t generation;  // Changes when all copies are forgotten.
    uint64_t oldest_copy; // A time before which no writable page in use was copied.
    size_t reads;         // Since then.
    uint64_t place;       // One bit, which stands for the address at which this link starts.
    size_t page_count, slot_count;
    struct private_page copies[MAX_PRIVATE_PAGES];
    struct page_slot slots[MAX_PRIVATE_PAGES];
    uint16_t slots_by_key[2 * MAX_PRIVATE_PAGES]; // Indexes plus one.
    _Alignas(PAGE_BYTES) uint8_t bytes[MAX_PRIVATE_PAGES][PAGE_BYTES];
    uint64_t unknown[MAX_PRIVATE_PAGES][PAGE_BYTES / 64];
};

void pages_init(struct pages *pages);
void pages_deinit(struct pages *pages);

// False if the thread's memory cannot be opened. With `keeps_writable`, the copies are as the
// thread has them now, apart from their unknown bytes.
bool pages_begin(struct pages *pages, const struct link_request *request, pid_t tid,
                 bool keeps_writable);

// Copies the stale pages that a link from `start_ip` is likely to use.
void pages_prefetch(struct pages *pages, uint64_t start_ip);

// The thread will change these bytes before the next link.
void pages_outdate(struct pages *pages, uint64_t address, size_t size);

// Has each page that was stored to copied again.
void pages_undo_stores(struct pages *pages);

bool pages_are_overdue(const struct pages *pages);

// The copy of `size` bytes, if `table` has them. An access that crosses pages looks at the entry of
// one page for the number of the other, and so misses.
static inline bool translate(const struct translation *table, uint64_t address, size_t size,
                             void **ret) {
    const struct translation *entry = &table[(address >> PAGE_BITS) % TRANSLATION_COUNT];
    *ret = (void *)(uintptr_t)(address + entry->to_copy);
    return __builtin_expect(entry->page_number == (address + size - 1) >> PAGE_BITS, true);
}

// Copies the page at `address`, and enters it in the tables if it is wholly known.
enum link_stop pages_prepare(struct pages *pages, uint64_t address, bool is_store);

// For up to 64 bytes. Bit i of `unknown` stands for byte i.
enum link_stop pages_load(struct pages *pages, uint64_t address, size_t size, void *ret,
                          uint64_t *ret_unknown);
enum link_stop pages_store(struct pages *pages, uint64_t address, size_t size, const void *bytes,
                           uint64_t unknown);

// The bytes of the page at `address`, to be run as code. A link does not both run and write a
// page.
enum link_stop pages_fetch(struct pages *pages, uint64_t address, const uint8_t **ret);

// The lowest `count` bits, for a count up to 64.
static inline uint64_t low_bits(size_t count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

// Spreads a key over the high bits.
static inline uint64_t scramble(uint64_t key) {
    return key * UINT64_C(0x9e3779b97f4a7c15);
}
