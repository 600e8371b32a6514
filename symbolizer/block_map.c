#include "symbolizer/block_map.h"

#include "core/numbers.h"

enum { OLDEST_VERSION = 2, NEWEST_VERSION = 5, FIRST_VERSION_WITH_WIDE_FEATURES = 5 };

enum feature {
    HAS_ENTRY_COUNT = 1 << 0,
    HAS_FREQUENCIES = 1 << 1,
    HAS_PROBABILITIES = 1 << 2,
    HAS_SEVERAL_RANGES = 1 << 3,
    HAS_NO_BLOCKS = 1 << 4,
    HAS_CALLS = 1 << 5,
    HAS_HASHES = 1 << 6,
    HAS_MEASURED_COUNTS = 1 << 7,
    KNOWN_FEATURES = 0xff,
};

enum { SMALLEST_BLOCK_RECORD = 4 };

static fdotap_error *damaged(size_t offset, const char *field) {
    return error_with_hint(error_new(FDOTAP_ERR_MALFORMED,
                                     BLOCK_MAP_SECTION " is damaged at offset %zu, in %s", offset,
                                     field),
                           "copy or build the file again");
}

static void skip_numbers(struct cursor *c, uint64_t count) {
    for (uint64_t i = 0; i < count && !c->failed; i++)
        cursor_uleb(c);
}

// `*end` is that of the block before, and then that of this one.
static bool read_block(struct cursor *c, unsigned features, uint64_t *end,
                       struct mapped_block *ret) {
    uint64_t id = cursor_uleb(c);
    uint64_t address = saturating_add(*end, cursor_uleb(c));
    uint64_t calls = features & HAS_CALLS ? cursor_uleb(c) : 0;
    uint64_t size = 0;
    for (uint64_t i = 0; i < calls && !c->failed; i++)
        size = saturating_add(size, cursor_uleb(c));
    size = saturating_add(size, cursor_uleb(c));
    *ret = (struct mapped_block){.address = address, .size = size, .id = id};
    ret->flags = cursor_uleb(c);
    if (features & HAS_HASHES)
        cursor_le64(c);
    *end = saturating_add(address, size);
    return !c->failed && id <= UINT32_MAX && size <= UINT32_MAX && *end < UINT64_MAX;
}

static fdotap_error *read_range(struct cursor *c, unsigned features, block_array *blocks) {
    size_t start = c->pos;
    uint64_t end = cursor_le64(c);
    uint64_t count = cursor_uleb(c);
    if (!cursor_expect(c, count, SMALLEST_BLOCK_RECORD))
        return damaged(start, "the header of a range");
    for (uint64_t i = 0; i < count; i++) {
        struct mapped_block block;
        start = c->pos;
        if (!read_block(c, features, &end, &block))
            return damaged(start, "a block");
        block_array_append(blocks, block);
    }
    return NULL;
}

// What -pgo-analysis-map adds: the counts that the compiler believed in.
static void skip_profile(struct cursor *c, unsigned features, size_t block_count) {
    unsigned measured = features & HAS_MEASURED_COUNTS ? 1 : 0;
    if (features & HAS_ENTRY_COUNT)
        cursor_uleb(c);
    for (size_t i = 0; i < block_count; i++) {
        if (features & HAS_FREQUENCIES)
            skip_numbers(c, 1 + measured);
        if (features & HAS_PROBABILITIES)
            skip_numbers(c, saturating_mul(cursor_uleb(c), 2 + measured));
    }
}

static fdotap_error *read_features(struct cursor *c, unsigned *ret) {
    size_t start = c->pos;
    unsigned version = cursor_u8(c);
    *ret = cursor_le(c, version < FIRST_VERSION_WITH_WIDE_FEATURES ? 1 : 2);
    if (version < OLDEST_VERSION || version > NEWEST_VERSION || *ret & ~KNOWN_FEATURES)
        return error_with_hint(error_new(FDOTAP_ERR_VERSION,
                                         BLOCK_MAP_SECTION " has version %u and features %#x at "
                                                           "offset %zu, which are unknown",
                                         version, *ret, start),
                               "build with Clang 19 to 22");
    if (*ret & HAS_NO_BLOCKS)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, BLOCK_MAP_SECTION " leaves the blocks out"),
            "build without the option of LLVM that skips the entries of the address map");
    return NULL;
}

// The compiler stops at a profile that names a block twice.
static bool has_distinct_ids(const struct mapped_block *blocks, size_t count) {
    g_autoptr(GHashTable) ids = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < count; i++)
        if (!g_hash_table_add(ids, GUINT_TO_POINTER(blocks[i].id)))
            return false;
    return true;
}

static fdotap_error *read_function(struct cursor *c, GHashTable *entries, block_array *blocks) {
    size_t start = c->pos, first = blocks->count;
    unsigned features;
    TRY(read_features(c, &features));
    uint64_t ranges = features & HAS_SEVERAL_RANGES ? cursor_uleb(c) : 1;
    for (uint64_t i = 0; i < ranges; i++)
        TRY(read_range(c, features, blocks));
    size_t count = blocks->count - first;
    skip_profile(c, features, count);
    if (c->failed)
        return damaged(start, "a function");
    if (!count)
        return NULL;
    struct mapped_block *own = &blocks->items[first];
    if (own->id != 0 || !has_distinct_ids(own, count))
        return damaged(start, "the ids of a function's blocks");
    for (size_t i = 0; i < count; i++)
        own[i].function = own->address;
    // The linker gives address 0 to a function that it dropped.
    if (!own->address || !g_hash_table_add(entries, GSIZE_TO_POINTER(own->address)))
        g_array_set_size(&blocks->raw, first);
    return NULL;
}

// The sort is stable, so empty blocks keep their order.
static int compare_blocks(const void *left, const void *right) {
    const struct mapped_block *a = left, *b = right;
    return COMPARE(a->address, b->address) ?: COMPARE(a->function, b->function);
}

fdotap_error *block_map_parse(struct cursor section, block_array **ret) {
    g_autoptr(block_array) blocks = block_array_new();
    g_autoptr(GHashTable) entries = g_hash_table_new(NULL, NULL);
    while (cursor_left(&section))
        TRY(read_function(&section, entries, blocks));
    g_array_sort(&blocks->raw, compare_blocks);
    for (size_t i = 1; i < blocks->count; i++) {
        struct mapped_block *before = &blocks->items[i - 1];
        // Linkers may shorten the jump at the end of a section.
        before->size = MIN(before->size, blocks->items[i].address - before->address);
    }
    *ret = g_steal_pointer(&blocks);
    return NULL;
}
