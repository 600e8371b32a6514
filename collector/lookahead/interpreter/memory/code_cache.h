// Decoded code, kept across links and processes. Its unit is a page of code, named by its file and
// offset, so that all processes of a binary share it wherever they load it; generated code is named
// by its process and address. The architecture hangs position-independent blocks on each page.
//
// A name only says where to look. What makes cached code safe is that every page that a link ran
// is compared, by its hash, with the program's memory in the same chain. Pages that tend to
// change are compared before they run. Pages of files are compared afterwards, in batches, which is
// cheaper; if one differs, the link is cut back to where it first entered that page.
//
// Memory is bounded: when the cache is nearly full it is emptied, between two links.
#pragma once

#include "collector/lookahead/interpreter/memory/pages.h"

enum { MAX_CODE_VISITS = 2048, CODE_DIRECTORY_SIZE = 1 << 16, COMPARED_AT_ONCE = 16 };

// How far a link has come.
struct progress {
    size_t branches, accesses;
    uint64_t instructions;
};

struct block_slot {
    uint32_t offset_plus_one, block; // The block is an offset in `blocks`.
};

struct code_page {
    uint64_t name, hash;
    struct block_slot *slots;
    uint16_t slot_count, block_count;
    bool is_restless; // It has been seen to change.
};

// A page of code, as this link sees it.
struct code_visit {
    uint64_t address;
    struct code_page *page;
    const uint8_t *bytes; // NULL until it has been read and compared.
    struct progress entered;
    bool is_confirmed; // It has been compared, and is of a read-only file, so that holds for a
                       // chain.
};

struct arena {
    uint8_t *start;
    size_t used, size;
};

struct code_cache {
    struct pages *pages;
    struct arena blocks; // Nothing else goes here, so that the last block can be extended.
    struct arena records;
    size_t page_count, visit_count;
    bool is_in_vdso;                           // The link began there.
    uint64_t generation;                       // Of the pages, when the visits began.
    uint16_t visit_slots[2 * MAX_CODE_VISITS]; // Indexes plus one.
    struct code_visit visits[MAX_CODE_VISITS];
    uint32_t directory[CODE_DIRECTORY_SIZE]; // Offsets in `records`.
    uint8_t batch[COMPARED_AT_ONCE * PAGE_BYTES];
};

// `cache` must be zeroed.
void code_cache_init(struct code_cache *cache, struct pages *pages);
void code_cache_deinit(struct code_cache *cache);

// Says whether the visits of the last link still hold, and with them all that was looked up in
// them.
bool code_cache_begin(struct code_cache *cache);

// Compares the pages that are still in doubt. If one differs, sets `progress` back and says false.
bool code_cache_confirm(struct code_cache *cache, struct progress *progress);

// Enters the page at `address`, if the link has not done so yet. STOP_SYSTEM_CALL for the vDSO.
enum link_stop code_cache_visit(struct code_cache *cache, uint64_t address,
                                const struct progress *progress, struct code_visit **ret);

// Makes `visit->bytes` available.
enum link_stop code_cache_read(struct code_cache *cache, struct code_visit *visit);

// The block that starts at this offset of the page, or NULL.
void *code_cache_find_block(const struct code_cache *cache, const struct code_page *page,
                            size_t offset);

// `block` lies in `cache->blocks`. False if the cache is full.
bool code_cache_add_block(struct code_cache *cache, struct code_page *page, size_t offset,
                          const void *block);

// Not zeroed; aligned to 16 bytes. NULL if the arena is full.
void *arena_allocate(struct arena *arena, size_t size);
