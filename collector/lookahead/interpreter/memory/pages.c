#include "collector/lookahead/interpreter/memory/pages.h"

#include "core/clock.h"

#include <string.h>
#include <xxhash.h>

// Marks the key of a page of a file, which no page number has.
#define FILE_KEY (UINT64_C(1) << 63)

enum {
    MOST_KEPT_PAGES = MAX_PRIVATE_PAGES / 2,
    // Other threads may change a page, so its copy serves for no longer than a long pause.
    LONGEST_KEPT_NS = 4000000,
};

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

static void forget_copies(struct pages *pages) {
    memset(pages->slots_by_key, 0, sizeof pages->slots_by_key);
    pages->page_count = pages->slot_count = 0;
    pages->generation++;
}

bool pages_begin(struct pages *pages, const struct link_request *request, pid_t tid,
                 bool keeps_writable) {
    clear_translations(pages);
    pages->deadline = request->deadline;
    pages->has_escaped = request->has_escaped;
    pages->context = request->context;
    if (!remote_begin(&pages->remote, request, tid))
        return false;
    if (pages->remote.areas_run == pages->remote.runs || pages->slot_count > MOST_KEPT_PAGES)
        forget_copies(pages);
    uint64_t now = monotonic_ns();
    keeps_writable &= pages->page_count && now - pages->oldest_copy < LONGEST_KEPT_NS;
    if (!keeps_writable) {
        pages->oldest_copy = now;
        pages->reads = 0;
    }
    for (size_t i = 0; i < pages->page_count; i++) {
        struct private_page *page = &pages->copies[i];
        bool is_kept = page->is_constant || (keeps_writable && !page->is_shared);
        page->is_stale |= !is_kept || page->unknown_count;
        page->is_dirty = page->is_executed = page->is_prefetched = false;
    }
    return true;
}

// The question comes after the read: a thread that has not run by then did not run before it.
static enum link_stop unless_escaped(const struct pages *pages, enum link_stop stop) {
    return pages->has_escaped && pages->has_escaped(pages->context) ? STOP_ESCAPED : stop;
}

static enum link_stop read_page(struct pages *pages, const struct area *area, uint64_t address,
                                uint8_t *ret) {
    pages->reads++;
    bool is_read = remote_read_page(&pages->remote, area, address, ret);
    return unless_escaped(pages, is_read ? STOP_NONE : STOP_UNREADABLE);
}

static enum link_stop read_again(struct pages *pages, struct private_page *page) {
    if (pages_are_overdue(pages))
        return STOP_DEADLINE;
    struct area area;
    if (!remote_find(&pages->remote, page->address, &area) || area.kind == AREA_OPAQUE)
        return unless_escaped(pages, STOP_FAULT);
    return read_page(pages, &area, page->address, page->bytes);
}

static enum link_stop refresh(struct pages *pages, struct private_page *page) {
    enum link_stop stop = page->is_prefetched ? STOP_NONE : read_again(pages, page);
    pages->reads += page->is_prefetched;
    page->is_prefetched = false;
    page->is_stale = stop != STOP_NONE;
    page->unknown_count = 0;
    page->users |= pages->place;
    return stop;
}

void pages_prefetch(struct pages *pages, uint64_t start_ip) {
    pages->place = UINT64_C(1) << (scramble(start_ip) >> 58);
    struct private_page *chosen[REMOTE_BATCH];
    struct page_transfer transfers[REMOTE_BATCH];
    size_t count = 0;
    for (size_t i = 0; i < pages->page_count && count < REMOTE_BATCH; i++) {
        struct private_page *page = &pages->copies[i];
        if (!page->is_stale || !(page->users & pages->place))
            continue;
        page->users &= ~pages->place; // Until this link uses it too.
        transfers[count] = (struct page_transfer){page->address, page->bytes};
        chosen[count++] = page;
    }
    if (!count)
        return;
    size_t read_count = remote_read_batch(&pages->remote, transfers, count);
    bool is_held = unless_escaped(pages, STOP_NONE) == STOP_NONE;
    for (size_t i = 0; i < read_count; i++)
        chosen[i]->is_prefetched = is_held;
}

void pages_undo_stores(struct pages *pages) {
    clear_translations(pages);
    for (size_t i = 0; i < pages->page_count; i++) {
        pages->copies[i].is_stale |= pages->copies[i].is_dirty;
        pages->copies[i].is_dirty = false;
    }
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

void pages_outdate(struct pages *pages, uint64_t address, size_t size) {
    size_t count = (page_offset(address) + size + PAGE_BYTES - 1) / PAGE_BYTES;
    for (size_t i = 0; i < count; i++) {
        const struct page_slot *slot = find_slot(pages, (address >> PAGE_BITS) + i);
        if (slot && !slot->is_opaque)
            pages->copies[slot->page].is_stale = true;
    }
}

static struct page_slot *add_slot(struct pages *pages, struct page_slot content) {
    struct page_slot *slot = &pages->slots[pages->slot_count++];
    *slot = content;
    *find_entry(pages, content.key) = pages->slot_count;
    return slot;
}

// A shared page can be mapped twice, as in ring buffers and JIT compilers. It gets one copy.
static enum link_stop copy_page(struct pages *pages, const struct area *area, uint64_t address,
                                uint16_t *ret) {
    uint64_t file_key = 0;
    if (area->shared) {
        uint64_t place[] = {area->device, area->inode, area->offset + address - area->start};
        file_key = XXH3_64bits(place, sizeof place) | FILE_KEY;
        const struct page_slot *twin = find_slot(pages, file_key);
        if (twin) {
            *ret = twin->page;
            return pages->copies[*ret].is_stale ? refresh(pages, &pages->copies[*ret]) : STOP_NONE;
        }
    }
    size_t index = pages->page_count;
    uint8_t *bytes = pages->bytes[index];
    enum link_stop stop = read_page(pages, area, address, bytes);
    if (stop != STOP_NONE)
        return stop;
    pages->copies[index] =
        (struct private_page){.bytes = bytes,
                              .address = address,
                              .unknown = pages->unknown[index],
                              .is_shared = area->shared,
                              .is_constant = area->is_plain_file && !area->writable};
    *ret = pages->page_count++;
    if (area->shared)
        add_slot(pages, (struct page_slot){.key = file_key, .page = index});
    return STOP_NONE;
}

static enum link_stop find_page(struct pages *pages, uint64_t address, struct page_slot **ret) {
    *ret = find_slot(pages, address >> PAGE_BITS);
    if (*ret) {
        struct private_page *page = &pages->copies[(*ret)->page];
        return !(*ret)->is_opaque && page->is_stale ? refresh(pages, page) : STOP_NONE;
    }
    if (pages->slot_count + 2 > G_N_ELEMENTS(pages->slots))
        return STOP_MEMORY_BUDGET;
    if (pages_are_overdue(pages))
        return STOP_DEADLINE;
    struct area area;
    if (!remote_find(&pages->remote, address, &area) ||
        !(area.readable || area.writable || area.executable))
        return unless_escaped(pages, STOP_FAULT);
    struct page_slot slot = {.key = address >> PAGE_BITS,
                             .is_opaque = area.kind == AREA_OPAQUE,
                             .is_readable = area.readable || area.writable,
                             .is_writable = area.writable};
    enum link_stop stop =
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
static enum link_stop access_page(struct pages *pages, uint64_t address, bool is_store,
                                  struct private_page **ret) {
    struct page_slot *slot;
    enum link_stop stop = find_page(pages, address, &slot);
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

enum link_stop pages_prepare(struct pages *pages, uint64_t address, bool is_store) {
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

enum link_stop pages_load(struct pages *pages, uint64_t address, size_t size, void *ret,
                          uint64_t *ret_unknown) {
    *ret_unknown = 0;
    for (size_t done = 0, part; done < size; done += part) {
        size_t offset = page_offset(address + done);
        part = MIN(size - done, PAGE_BYTES - offset);
        struct private_page *page;
        enum link_stop stop = access_page(pages, address + done, false, &page);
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

enum link_stop pages_store(struct pages *pages, uint64_t address, size_t size, const void *bytes,
                           uint64_t unknown) {
    for (size_t done = 0, part; done < size; done += part) {
        size_t offset = page_offset(address + done);
        part = MIN(size - done, PAGE_BYTES - offset);
        struct private_page *page;
        enum link_stop stop = access_page(pages, address + done, true, &page);
        if (stop != STOP_NONE)
            return stop;
        memcpy(page->bytes + offset, (const uint8_t *)bytes + done, part);
        set_unknown(page, offset, part, unknown >> done & low_bits(part));
        if (page->unknown_count)
            withdraw(pages, page, address + done);
    }
    return STOP_NONE;
}

enum link_stop pages_fetch(struct pages *pages, uint64_t address, const uint8_t **ret) {
    struct page_slot *slot;
    enum link_stop stop = find_page(pages, address, &slot);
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
