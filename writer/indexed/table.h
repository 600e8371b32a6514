// LLVM's on-disk chained hash table, which holds the functions and all MemProf tables.
//
//   items   for each bucket in use: u16 n, n x {u64 hash, u64 key size, u64 data size, key, data}
//           zeros up to a multiple of 8
//   index   u64 buckets (a power of two), u64 items, u64 file offset of each bucket or 0
//
// A chain is a counted run of bytes and not a list of links, so every walk only moves forward.
#pragma once

#include "core/cursor.h"
#include "core/error.h"

struct table {
    const char *name;    // For messages: "function table".
    bool omits_key_size; // The stack table of MemProf 2, whose keys have 8 bytes.
    struct cursor items; // The file up to the index, at the first item.
    const uint8_t *bucket_offsets;
    uint64_t bucket_count, item_count;
};

struct table_item {
    uint64_t hash;
    struct cursor key, data;
};

// Checks the index at `index_offset`. The items start at the position of `file`.
fdotap_error *table_open(const char *name, struct cursor file, uint64_t index_offset,
                         struct table *ret);

// Finds the item with this hash and, unless `key` is NULL, this key.
fdotap_error *table_find(const struct table *table, uint64_t hash, const void *key, size_t key_size,
                         struct table_item *ret, bool *ret_found);

// Walks the items in file order, and checks that a lookup would reach each.
struct table_walk {
    const struct table *table;
    struct cursor items;
    uint64_t left, left_in_bucket, bucket_offset;
    fdotap_error *error; // Why the walk ended early. The caller takes it.
};

struct table_walk table_walk_start(const struct table *table);
bool table_walk_next(struct table_walk *walk, struct table_item *ret);

struct table_entry {
    uint64_t hash;
    const void *key;
    size_t key_size;
    const void *value;
};
typedef void table_encode_fn(const void *value, GString *out, void *context);

// Appends items and index to a file, and gives the index's offset. Reorders `entries`.
fdotap_error *table_write(GArray *entries, table_encode_fn *encode, void *context, GString *out,
                          uint64_t *ret_index_offset);
