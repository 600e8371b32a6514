// The aggregation table: three addresses to three counts. Every branch record passes through it,
// so it is a flat open-addressing array instead of a GHashTable with a heap node for each key.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum { COUNT_KEY_WORDS = 3, COUNT_VALUE_WORDS = 3 };

// core/recording.h says what the words mean in each table.
struct count_row {
    uint64_t key[COUNT_KEY_WORDS];
    uint64_t value[COUNT_VALUE_WORDS]; // The first is never zero.
};

// All zeros is an empty table.
struct count_table {
    struct count_row *slots;
    size_t capacity, size;
};

void count_table_deinit(struct count_table *table);

// Adds each row's values to those of its key, saturating. Many rows in one call are much faster
// than one by one, because their cache misses overlap.
void count_table_add(struct count_table *table, const struct count_row *rows, size_t count);

// Gathers rows that arrive one by one, while they are for the same table. All zeros is empty.
struct count_batch {
    struct count_table *table;
    size_t size;
    struct count_row rows[64];
};

static inline void count_batch_flush(struct count_batch *batch) {
    count_table_add(batch->table, batch->rows, batch->size);
    batch->size = 0;
}

// The place for the caller to write the next row.
static inline struct count_row *count_batch_next(struct count_batch *batch,
                                                 struct count_table *table) {
    if (table != batch->table || batch->size == G_N_ELEMENTS(batch->rows))
        count_batch_flush(batch);
    batch->table = table;
    return &batch->rows[batch->size++];
}

// Makes room for `count` more rows at once.
void count_table_reserve(struct count_table *table, size_t count);

void count_table_merge(struct count_table *into, const struct count_table *from, uint64_t weight);

// Multiplies every value, saturating. `factor` must not be 0.
void count_table_multiply(struct count_table *table, uint64_t factor);

// The sum of the first values, saturating.
uint64_t count_table_total(const struct count_table *table);

// A copy of the rows (struct count_row), in no order.
GArray *count_table_rows(const struct count_table *table);

// Puts rows in order of their keys, and returns them.
GArray *count_rows_sort(GArray *rows);

static inline GArray *count_table_sorted(const struct count_table *table) {
    return count_rows_sort(count_table_rows(table));
}
