#include "writer/indexed/table.h"

#include "core/bytes.h"
#include "core/numbers.h"
#include "writer/indexed/damage.h"

#include <inttypes.h>

fdotap_error *table_open(const char *name, struct cursor file, uint64_t index_offset,
                         struct table *ret) {
    if (file.failed)
        return indexed_truncated(name);
    if (index_offset < file.pos)
        return indexed_malformed("the index of the %s lies before its items", name);
    *ret = (struct table){.name = name, .items = file};
    cursor_seek(&file, index_offset);
    ret->bucket_count = cursor_le64(&file);
    ret->item_count = cursor_le64(&file);
    if (!file.failed && __builtin_popcountll(ret->bucket_count) != 1)
        return indexed_malformed("the %s has %" PRIu64 " buckets, which is no power of two", name,
                                 ret->bucket_count);
    ret->bucket_offsets = cursor_array(&file, ret->bucket_count, sizeof(uint64_t));
    if (file.failed)
        return indexed_truncated(name);
    ret->items.size = index_offset;
    if (!cursor_expect(&ret->items, ret->item_count, 3 * sizeof(uint64_t)))
        return indexed_malformed("the %s has no room for %" PRIu64 " items", name, ret->item_count);
    return NULL;
}

static uint64_t bucket_offset(const struct table *table, uint64_t hash) {
    size_t bucket = hash & (table->bucket_count - 1);
    struct cursor c = cursor_over(table->bucket_offsets + 8 * bucket, 8);
    return cursor_le64(&c);
}

static bool read_item(const struct table *table, struct cursor *c, struct table_item *ret) {
    ret->hash = cursor_le64(c);
    uint64_t key_size = table->omits_key_size ? sizeof(uint64_t) : cursor_le64(c);
    uint64_t data_size = cursor_le64(c);
    ret->key = cursor_slice(c, key_size);
    ret->data = cursor_slice(c, data_size);
    return !c->failed;
}

static fdotap_error *bad_bucket(const struct table *table, uint64_t offset) {
    return indexed_malformed("the %s has a bad bucket at byte %" PRIu64, table->name, offset);
}

fdotap_error *table_find(const struct table *table, uint64_t hash, const void *key, size_t key_size,
                         struct table_item *ret, bool *ret_found) {
    *ret_found = false;
    uint64_t offset = bucket_offset(table, hash);
    if (!offset)
        return NULL;
    struct cursor c = table->items;
    c.failed |= offset < c.pos;
    cursor_seek(&c, offset);
    for (unsigned left = cursor_le16(&c); left && !*ret_found && read_item(table, &c, ret); left--)
        *ret_found =
            ret->hash == hash &&
            (!key || (ret->key.size == key_size && memcmp(ret->key.data, key, key_size) == 0));
    return c.failed ? bad_bucket(table, offset) : NULL;
}

struct table_walk table_walk_start(const struct table *table) {
    return (struct table_walk){.table = table, .items = table->items, .left = table->item_count};
}

bool table_walk_next(struct table_walk *walk, struct table_item *ret) {
    if (!walk->left) {
        if (walk->left_in_bucket || cursor_left(&walk->items) >= sizeof(uint64_t))
            walk->error = indexed_malformed("the %s holds more items than its index counts",
                                            walk->table->name);
        return false;
    }
    if (!walk->left_in_bucket) {
        walk->bucket_offset = walk->items.pos;
        walk->left_in_bucket = cursor_le16(&walk->items);
    }
    if (!walk->left_in_bucket || !read_item(walk->table, &walk->items, ret) ||
        bucket_offset(walk->table, ret->hash) != walk->bucket_offset) {
        walk->error = bad_bucket(walk->table, walk->bucket_offset);
        return false;
    }
    walk->left--;
    walk->left_in_bucket--;
    return true;
}

static int compare_entries(const void *left, const void *right, void *bucket_mask) {
    const struct table_entry *a = left, *b = right;
    uint64_t mask = *(uint64_t *)bucket_mask;
    return COMPARE(a->hash & mask, b->hash & mask)
               ?: COMPARE(a->hash, b->hash)
               ?: COMPARE(a->key_size, b->key_size)
               ?: memcmp(a->key, b->key, a->key_size);
}

static void write_item(const struct table_entry *entry, table_encode_fn *encode, void *context,
                       GString *out) {
    put_le64(out, entry->hash);
    put_le64(out, entry->key_size);
    size_t size_field = out->len;
    put_le64(out, 0);
    put_bytes(out, entry->key, entry->key_size);
    size_t start = out->len;
    encode(entry->value, out, context);
    patch_le(out, size_field, out->len - start, 8);
}

fdotap_error *table_write(GArray *entries, table_encode_fn *encode, void *context, GString *out,
                          uint64_t *ret_index_offset) {
    uint64_t bucket_count = 1;
    while (bucket_count * 3 < (uint64_t)entries->len * 4)
        bucket_count *= 2;
    uint64_t mask = bucket_count - 1;
    g_array_sort_with_data(entries, compare_entries, &mask);

    g_autofree uint64_t *offsets = g_new0(uint64_t, bucket_count);
    const struct table_entry *entry = (const struct table_entry *)entries->data;
    for (size_t first = 0, end = 0; first < entries->len; first = end) {
        uint64_t bucket = entry[first].hash & mask;
        while (end < entries->len && (entry[end].hash & mask) == bucket)
            end++;
        if (end - first > UINT16_MAX)
            return error_new(FDOTAP_ERR_TOO_LARGE, "more than %d keys fall into one hash bucket",
                             UINT16_MAX);
        offsets[bucket] = out->len;
        put_le(out, end - first, 2);
        for (size_t i = first; i < end; i++)
            write_item(&entry[i], encode, context, out);
    }
    put_padding(out, 8);
    *ret_index_offset = out->len;
    put_le64(out, bucket_count);
    put_le64(out, entries->len);
    for (uint64_t bucket = 0; bucket < bucket_count; bucket++)
        put_le64(out, offsets[bucket]);
    return NULL;
}
