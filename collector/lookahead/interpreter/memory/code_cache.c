#include "collector/lookahead/interpreter/memory/code_cache.h"

#include "collector/lookahead/interpreter/memory/reserve.h"

#include <string.h>
#include <xxhash.h>

enum {
    BLOCK_BYTES = 32 << 20,
    RECORD_BYTES = 16 << 20,
    ARENA_RESERVE = 1 << 20, // More than a link needs, as a rule.
    ARENA_ALIGNMENT = 16,
    SLOTS_PER_CACHE_LINE = 64 / sizeof(struct block_slot),
    CONFIRMATION_NS = 2000, // What comparing one page takes off the link's time.
};

void *arena_allocate(struct arena *arena, size_t size) {
    size = (size + ARENA_ALIGNMENT - 1) & ~(size_t)(ARENA_ALIGNMENT - 1);
    if (size > arena->size - arena->used)
        return NULL;
    arena->used += size;
    return arena->start + arena->used - size;
}

// Offset 0 is left unused, to stand for nothing, and so is the end, for readers that look ahead.
static struct arena arena_in(void *start, size_t size) {
    return (struct arena){start, ARENA_ALIGNMENT, size - ARENA_ALIGNMENT};
}

void code_cache_init(struct code_cache *cache, struct pages *pages) {
    cache->pages = pages;
    cache->blocks = arena_in(reserve_region(BLOCK_BYTES), BLOCK_BYTES);
    cache->records = arena_in(g_malloc(RECORD_BYTES), RECORD_BYTES);
}

void code_cache_deinit(struct code_cache *cache) {
    release_region(cache->blocks.start);
    g_free(cache->records.start);
}

static bool is_nearly_full(const struct code_cache *cache) {
    return cache->blocks.used > BLOCK_BYTES - ARENA_RESERVE ||
           cache->records.used > RECORD_BYTES - ARENA_RESERVE ||
           cache->page_count > CODE_DIRECTORY_SIZE / 2;
}

static bool visits_hold(const struct code_cache *cache) {
    if (cache->generation != cache->pages->generation || cache->visit_count > MAX_CODE_VISITS / 2)
        return false;
    for (size_t i = 0; i < cache->visit_count; i++)
        if (!cache->visits[i].is_confirmed)
            return false;
    return true;
}

bool code_cache_begin(struct code_cache *cache) {
    if (is_nearly_full(cache)) {
        memset(cache->directory, 0, sizeof cache->directory);
        cache->blocks.used = cache->records.used = ARENA_ALIGNMENT;
        cache->page_count = 0;
    } else if (visits_hold(cache)) {
        return true;
    }
    cache->generation = cache->pages->generation;
    cache->is_in_vdso = false;
    cache->visit_count = 0;
    memset(cache->visit_slots, 0, sizeof cache->visit_slots);
    return false;
}

static struct code_page *page_in(const struct code_cache *cache, const uint32_t *entry) {
    return *entry ? (struct code_page *)(cache->records.start + *entry) : NULL;
}

// The entry that has this name, or the free one that would.
static uint32_t *find_entry(struct code_cache *cache, uint64_t name) {
    for (size_t i = name;; i += 17) { // On to the next group, and in time to every entry.
        uint32_t *entry = &cache->directory[i % CODE_DIRECTORY_SIZE];
        if (!*entry || page_in(cache, entry)->name == name)
            return entry;
    }
}

static uint64_t hash_page(const uint8_t *bytes) {
    return XXH3_64bits(bytes, PAGE_BYTES);
}

// Reads the page, and gives the visit the cached page with that content, or a new one.
static enum link_stop visit_with_care(struct code_cache *cache, uint64_t name, uint32_t *entry,
                                      struct code_visit *visit) {
    enum link_stop stop = pages_fetch(cache->pages, visit->address, &visit->bytes);
    if (stop != STOP_NONE)
        return stop;
    uint64_t hash = hash_page(visit->bytes);
    if (visit->page && visit->page->hash == hash)
        return STOP_NONE;
    if (!(visit->page = arena_allocate(&cache->records, sizeof *visit->page)))
        return STOP_MEMORY_BUDGET;
    *visit->page = (struct code_page){.name = name, .hash = hash, .is_restless = *entry != 0};
    cache->page_count += !*entry;
    *entry = (uint8_t *)visit->page - cache->records.start;
    return STOP_NONE;
}

// Neighbouring pages get neighbouring names, and so share cache lines of the directory.
static uint64_t name_page(const struct area *area, pid_t pid, uint64_t address) {
    bool is_common = area->inode || area->kind == AREA_VDSO;
    uint64_t number = (is_common ? area->offset + address - area->start : address) >> PAGE_BITS;
    uint64_t group[] = {is_common ? area->device : (uint64_t)pid, area->inode, number / 16};
    return XXH3_64bits(group, sizeof group) * 16 + number % 16;
}

static enum link_stop start_visit(struct code_cache *cache, struct code_visit *visit) {
    struct pages *pages = cache->pages;
    struct area area;
    if (!remote_find(&pages->remote, visit->address, &area) || !area.executable)
        return STOP_FAULT;
    // What the vDSO answers comes from the kernel's data: it is a system call in all but cost. Only
    // a link that starts there goes on in it.
    if (area.kind == AREA_VDSO && visit->entered.branches && !cache->is_in_vdso)
        return STOP_SYSTEM_CALL;
    cache->is_in_vdso |= area.kind == AREA_VDSO;
    uint64_t name = name_page(&area, pages->remote.pid, visit->address);
    uint32_t *entry = find_entry(cache, name);
    visit->page = page_in(cache, entry);
    // The program has had the CPU's caches since the last link, so take these misses all at once.
    for (size_t i = 0; visit->page && i < visit->page->slot_count; i += SLOTS_PER_CACHE_LINE)
        __builtin_prefetch(&visit->page->slots[i]);
    bool is_constant = area.is_plain_file && !area.writable;
    if (!visit->page || visit->page->is_restless || !is_constant) {
        enum link_stop stop = visit_with_care(cache, name, entry, visit);
        visit->is_confirmed = stop == STOP_NONE && is_constant && !visit->page->is_restless;
        return stop;
    }
    if (pages->deadline > CONFIRMATION_NS)
        pages->deadline -= CONFIRMATION_NS;
    return STOP_NONE;
}

enum link_stop code_cache_visit(struct code_cache *cache, uint64_t address,
                                const struct progress *progress, struct code_visit **ret) {
    address = page_start(address);
    uint16_t *slot;
    for (size_t i = scramble(address) >> 52;; i++) {
        slot = &cache->visit_slots[i % G_N_ELEMENTS(cache->visit_slots)];
        if (!*slot)
            break;
        *ret = &cache->visits[*slot - 1];
        if ((*ret)->address == address)
            return STOP_NONE;
    }
    if (cache->visit_count == MAX_CODE_VISITS)
        return STOP_MEMORY_BUDGET;
    if (pages_are_overdue(cache->pages))
        return STOP_DEADLINE;
    *ret = &cache->visits[cache->visit_count];
    **ret = (struct code_visit){.address = address, .entered = *progress};
    enum link_stop stop = start_visit(cache, *ret);
    if (stop == STOP_NONE)
        *slot = ++cache->visit_count;
    return stop;
}

enum link_stop code_cache_read(struct code_cache *cache, struct code_visit *visit) {
    if (visit->bytes)
        return STOP_NONE;
    const uint8_t *bytes;
    enum link_stop stop = pages_fetch(cache->pages, visit->address, &bytes);
    if (stop != STOP_NONE)
        return stop;
    if (hash_page(bytes) != visit->page->hash) {
        visit->is_confirmed = false; // In doubt, it cuts the link back.
        return STOP_CHANGED_CODE;
    }
    visit->bytes = bytes;
    if (!visit->is_confirmed && cache->pages->deadline)
        cache->pages->deadline += CONFIRMATION_NS;
    visit->is_confirmed = true;
    return STOP_NONE;
}

// Returns the first of these visits whose page differs, or NULL.
static const struct code_visit *compare_batch(struct code_cache *cache, struct code_visit **visits,
                                              size_t count) {
    struct remote *remote = &cache->pages->remote;
    struct page_transfer pages[COMPARED_AT_ONCE];
    for (size_t i = 0; i < count; i++)
        pages[i] = (struct page_transfer){visits[i]->address, cache->batch + i * PAGE_BYTES};
    size_t read_count = remote_read_batch(remote, pages, count);
    const struct code_visit *first = NULL;
    for (size_t i = 0; i < count; i++) {
        uint8_t *bytes = pages[i].copy;
        struct area area;
        bool is_read = i < read_count ||
                       (remote_find(remote, pages[i].address, &area) && area.kind != AREA_OPAQUE &&
                        remote_read_page(remote, &area, pages[i].address, bytes));
        if (!is_read || hash_page(bytes) != visits[i]->page->hash) {
            visits[i]->page->is_restless = true;
            first = first ?: visits[i];
        } else {
            visits[i]->is_confirmed = true;
        }
    }
    return first;
}

bool code_cache_confirm(struct code_cache *cache, struct progress *progress) {
    const struct code_visit *first = NULL;
    for (size_t next = 0; next < cache->visit_count;) {
        struct code_visit *batch[COMPARED_AT_ONCE];
        size_t count = 0;
        for (; next < cache->visit_count && count < COMPARED_AT_ONCE; next++)
            if (!cache->visits[next].bytes && !cache->visits[next].is_confirmed)
                batch[count++] = &cache->visits[next];
        const struct code_visit *changed = count ? compare_batch(cache, batch, count) : NULL;
        first = first ?: changed;
    }
    if (first)
        *progress = first->entered;
    return !first;
}

// The slot that has this offset, or the free one that would. The page has slots.
static struct block_slot *find_block_slot(const struct code_page *page, size_t offset) {
    for (size_t i = scramble(offset) >> 48;; i++) {
        struct block_slot *slot = &page->slots[i & (page->slot_count - 1)];
        if (slot->offset_plus_one == offset + 1 || !slot->offset_plus_one)
            return slot;
    }
}

void *code_cache_find_block(const struct code_cache *cache, const struct code_page *page,
                            size_t offset) {
    uint32_t block = page->slot_count ? find_block_slot(page, offset)->block : 0;
    return block ? cache->blocks.start + block : NULL;
}

static bool grow_block_slots(struct code_cache *cache, struct code_page *page) {
    const struct code_page old = *page;
    size_t count = MAX(16, 2 * old.slot_count);
    struct block_slot *slots = arena_allocate(&cache->records, count * sizeof *slots);
    if (!slots)
        return false;
    page->slots = memset(slots, 0, count * sizeof *slots);
    page->slot_count = count;
    for (size_t i = 0; i < old.slot_count; i++)
        if (old.slots[i].block)
            *find_block_slot(page, old.slots[i].offset_plus_one - 1) = old.slots[i];
    return true;
}

bool code_cache_add_block(struct code_cache *cache, struct code_page *page, size_t offset,
                          const void *block) {
    if (page->block_count * 4 >= page->slot_count * 3 && !grow_block_slots(cache, page))
        return false;
    *find_block_slot(page, offset) =
        (struct block_slot){offset + 1, (const uint8_t *)block - cache->blocks.start};
    page->block_count++;
    return true;
}
