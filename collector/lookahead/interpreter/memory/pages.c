#include "collector/lookahead/interpreter/memory/pages.h"

#include "core/clock.h"

#include <string.h>
#include <xxhash.h>

// Marks the key of a page of a file, which no page number has.
#define FILE_KEY (UINT64_C(1) << 63)

void pages_init(struct pages *pages) {
    remote_init(&pages->remote);
}

void pages_deinit(struct pages *pages) {
    remote_deinit(&pages->remote);
}

static void clear_translations(struct pages *pages) {
    memset(pages->loads, 0xff, sizeof pages->loads);
    memset(pages->stores, 0xff, sizeof pages->stores);
}

bool pages_begin(struct pages *pages, pid_t pid, pid_t tid, uint64_t deadline) {
    clear_translations(pages);
    memset(pages->slots_by_key, 0, sizeof pages->slots_by_key);
    pages->page_count = pages->slot_count = 0;
    pages->deadline = deadline;
    return remote_open(&pages->remote, pid, tid, deadline);
}

void pages_end(struct pages *pages) {
    remote_close(&pages->remote);
}

bool pages_are_overdue(const struct pages *pages) {
    return pages->deadline && monotonic_ns() >= pages->deadline;
}

// The entry that leads to this key, or the free one that would.
static uint16_t *find_entry(struct pages *pages, uint64_t key) {
    for (size_t i = scramble(key) >> 51;; i++) {
        uint16_t *entry = &pages->slots_by_key[i % G_N_ELEMENTS(pages->slots_by_key)];
        if (!*entry || pages->slots[*entry - 1].key == key)
            return entry;
    }
}

static struct page_slot *find_slot(struct pages *pages, uint64_t key) {
    uint16_t entry = *find_entry(pages, key);
    return entry ? &pages->slots[entry - 1] : NULL;
}

static struct page_slot *add_slot(struct pages *pages, struct page_slot content) {
    struct page_slot *slot = &pages->slots[pages->slot_count++];
    *slot = content;
    *find_entry(pages, content.key) = pages->slot_count;
    return slot;
}

// A shared page can be mapped twice, as in ring buffers and JIT compilers. It gets one copy.
static enum trace_stop copy_page(struct pages *pages, const struct area *area, uint64_t address,
                                 uint16_t *ret) {
    uint64_t file_key = 0;
    if (area->shared) {
        uint64_t place[] = {area->device, area->inode, area->offset + address - area->start};
        file_key = XXH3_64bits(place, sizeof place) | FILE_KEY;
        const struct page_slot *twin = find_slot(pages, file_key);
        if (twin) {
            *ret = twin->page;
            return STOP_NONE;
        }
    }
    size_t index = pages->page_count;
    uint8_t *bytes = pages->bytes[index];
    if (!remote_read_page(&pages->remote, area, address, bytes))
        return STOP_UNREADABLE;
    pages->copies[index] =
        (struct private_page){bytes, pages->unknown[index], .is_shared = area->shared};
    *ret = pages->page_count++;
    if (area->shared)
        add_slot(pages, (struct page_slot){.key = file_key, .page = index});
    return STOP_NONE;
}

static enum trace_stop find_page(struct pages *pages, uint64_t address, struct page_slot **ret) {
    *ret = find_slot(pages, address >> PAGE_BITS);
    if (*ret)
        return STOP_NONE;
    if (pages->slot_count + 2 > G_N_ELEMENTS(pages->slots))
        return STOP_MEMORY_BUDGET;
    if (pages_are_overdue(pages))
        return STOP_DEADLINE;
    struct area area;
    if (!remote_find(&pages->remote, address, &area) ||
        !(area.readable || area.writable || area.executable))
        return STOP_FAULT;
    struct page_slot slot = {.key = address >> PAGE_BITS,
                             .is_opaque = area.kind == AREA_OPAQUE,
                             .is_readable = area.readable || area.writable,
                             .is_writable = area.writable};
    enum trace_stop stop =
        slot.is_opaque ? STOP_NONE : copy_page(pages, &area, page_start(address), &slot.page);
    if (stop == STOP_NONE)
        *ret = add_slot(pages, slot);
    return stop;
}

static struct translation *translation_of(struct translation *table, uint64_t address) {
    return &table[(address >> PAGE_BITS) % TRANSLATION_COUNT];
}

static void withdraw(struct pages *pages, const struct private_page *page, uint64_t address) {
    if (page->is_shared)
        clear_translations(pages);
    translation_of(pages->loads, address)->page_number = UINT64_MAX;
    translation_of(pages->stores, address)->page_number = UINT64_MAX;
}

// Sets `ret` to NULL for a load from an opaque area.
static enum trace_stop access_page(struct pages *pages, uint64_t address, bool is_store,
                                   struct private_page **ret) {
    struct page_slot *slot;
    enum trace_stop stop = find_page(pages, address, &slot);
    *ret = NULL;
    if (stop != STOP_NONE)
        return stop;
    if (is_store ? !slot->is_writable : !slot->is_readable)
        return STOP_FAULT;
    if (slot->is_opaque)
        return is_store ? STOP_UNREADABLE : STOP_NONE;
    struct private_page *page = *ret = &pages->copies[slot->page];
    if (is_store && page->is_executed)
        return STOP_CHANGED_CODE;
    page->is_dirty |= is_store;
    if (!page->unknown_count) {
        struct translation entry = {slot->key, (uintptr_t)page->bytes - page_start(address)};
        *translation_of(pages->loads, address) = entry;
        if (is_store)
            *translation_of(pages->stores, address) = entry;
    }
    return STOP_NONE;
}

enum trace_stop pages_prepare(struct pages *pages, uint64_t address, bool is_store) {
    struct private_page *page;
    return access_page(pages, address, is_store, &page);
}

// Of `size` bytes, up to 64, within the page.
static uint64_t get_unknown(const struct private_page *page, size_t offset, size_t size) {
    if (!page->unknown_count)
        return 0;
    size_t word = offset / 64, shift = offset % 64;
    uint64_t bits = page->unknown[word] >> shift;
    if (shift + size > 64)
        bits |= page->unknown[word + 1] << (64 - shift);
    return bits & low_bits(size);
}

static void set_unknown(struct private_page *page, size_t offset, size_t size, uint64_t unknown) {
    uint64_t before = get_unknown(page, offset, size), change = before ^ unknown;
    if (!change)
        return;
    if (!page->unknown_count)
        memset(page->unknown, 0, PAGE_BYTES / 8);
    size_t word = offset / 64, shift = offset % 64;
    page->unknown[word] ^= change << shift;
    if (shift + size > 64)
        page->unknown[word + 1] ^= change >> (64 - shift);
    page->unknown_count += __builtin_popcountll(unknown) - __builtin_popcountll(before);
}

enum trace_stop pages_load(struct pages *pages, uint64_t address, size_t size, void *ret,
                           uint64_t *ret_unknown) {
    *ret_unknown = 0;
    for (size_t done = 0, part; done < size; done += part) {
        size_t offset = page_offset(address + done);
        part = MIN(size - done, PAGE_BYTES - offset);
        struct private_page *page;
        enum trace_stop stop = access_page(pages, address + done, false, &page);
        if (stop != STOP_NONE)
            return stop;
        if (page)
            memcpy((uint8_t *)ret + done, page->bytes + offset, part);
        else
            memset((uint8_t *)ret + done, 0, part);
        *ret_unknown |= (page ? get_unknown(page, offset, part) : low_bits(part)) << done;
    }
    return STOP_NONE;
}

enum trace_stop pages_store(struct pages *pages, uint64_t address, size_t size, const void *bytes,
                            uint64_t unknown) {
    for (size_t done = 0, part; done < size; done += part) {
        size_t offset = page_offset(address + done);
        part = MIN(size - done, PAGE_BYTES - offset);
        struct private_page *page;
        enum trace_stop stop = access_page(pages, address + done, true, &page);
        if (stop != STOP_NONE)
            return stop;
        memcpy(page->bytes + offset, (const uint8_t *)bytes + done, part);
        set_unknown(page, offset, part, unknown >> done & low_bits(part));
        if (page->unknown_count)
            withdraw(pages, page, address + done);
    }
    return STOP_NONE;
}

enum trace_stop pages_fetch(struct pages *pages, uint64_t address, const uint8_t **ret) {
    struct page_slot *slot;
    enum trace_stop stop = find_page(pages, address, &slot);
    if (stop != STOP_NONE)
        return stop;
    if (slot->is_opaque)
        return STOP_UNREADABLE;
    struct private_page *page = &pages->copies[slot->page];
    if (page->is_dirty)
        return STOP_CHANGED_CODE;
    page->is_executed = true;
    *ret = page->bytes;
    return STOP_NONE;
}
