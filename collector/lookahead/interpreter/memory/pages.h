// The memory that one trace sees: private copies of the program's pages, made at first use. Stores
// change only the copies. Each byte is known or unknown.
//
// Two small direct-mapped tables, one for loads and one for stores, translate the addresses of
// pages that are wholly known, so that the usual access is a comparison and an addition.
#pragma once

#include "collector/lookahead/interpreter/interpreter.h"
#include "collector/lookahead/interpreter/memory/remote.h"

// What the functions of this folder return when the trace may go on.
#define STOP_NONE STOP_COUNT

enum { MAX_PRIVATE_PAGES = 4096, TRANSLATION_COUNT = 512 };

struct translation {
    uint64_t page_number;
    uintptr_t to_copy; // Added to an address of the program.
};

struct private_page {
    uint8_t *bytes;
    uint64_t *unknown; // A bit for each byte; valid while `unknown_count` is not 0.
    uint32_t unknown_count;
    bool is_dirty, is_executed, is_shared;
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
    size_t page_count, slot_count;
    struct private_page copies[MAX_PRIVATE_PAGES];
    struct page_slot slots[MAX_PRIVATE_PAGES];
    uint16_t slots_by_key[2 * MAX_PRIVATE_PAGES]; // Indexes plus one.
    _Alignas(PAGE_BYTES) uint8_t bytes[MAX_PRIVATE_PAGES][PAGE_BYTES];
    uint64_t unknown[MAX_PRIVATE_PAGES][PAGE_BYTES / 64];
};

void pages_init(struct pages *pages);
void pages_deinit(struct pages *pages);

// Forgets every copy. Call pages_end even if this fails.
bool pages_begin(struct pages *pages, pid_t pid, pid_t tid, uint64_t deadline);
void pages_end(struct pages *pages);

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
enum trace_stop pages_prepare(struct pages *pages, uint64_t address, bool is_store);

// For up to 64 bytes. Bit i of `unknown` stands for byte i.
enum trace_stop pages_load(struct pages *pages, uint64_t address, size_t size, void *ret,
                           uint64_t *ret_unknown);
enum trace_stop pages_store(struct pages *pages, uint64_t address, size_t size, const void *bytes,
                            uint64_t unknown);

// The bytes of the page at `address`, to be run as code. A trace does not both run and write a
// page.
enum trace_stop pages_fetch(struct pages *pages, uint64_t address, const uint8_t **ret);

// The lowest `count` bits, for a count up to 64.
static inline uint64_t low_bits(size_t count) {
    return count >= 64 ? UINT64_MAX : (UINT64_C(1) << count) - 1;
}

// Spreads a key over the high bits.
static inline uint64_t scramble(uint64_t key) {
    return key * UINT64_C(0x9e3779b97f4a7c15);
}
