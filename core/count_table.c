#include "core/count_table.h"

#include "core/numbers.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum { BATCH = 32, FIRST_CAPACITY = 16 };

void count_table_deinit(struct count_table *table) {
    g_free(table->slots);
    *table = (struct count_table){0};
}

// Seeding by the capacity keeps one table's order from clustering in another that it merges into.
static inline size_t home_slot(const struct count_table *table, const struct count_row *row) {
    return XXH3_64bits_withSeed(row->key, sizeof row->key, table->capacity) & (table->capacity - 1);
}

static inline void add_at(struct count_table *table, size_t index, const struct count_row *row) {
    for (;; index = (index + 1) & (table->capacity - 1)) {
        struct count_row *slot = &table->slots[index];
        if (!slot->value[0]) {
            if (row->value[0]) {
                *slot = *row;
                table->size++;
            }
            return;
        }
        if (memcmp(slot->key, row->key, sizeof row->key) == 0) {
            for (size_t i = 0; i < COUNT_VALUE_WORDS; i++)
                slot->value[i] = saturating_add(slot->value[i], row->value[i]);
            return;
        }
    }
}

void count_table_reserve(struct count_table *table, size_t count) {
    size_t capacity = MAX(table->capacity, FIRST_CAPACITY);
    while (table->size + count > capacity / 8 * 5)
        capacity *= 2;
    if (capacity == table->capacity)
        return;
    // A page from calloc would fault twice: when a slot is first read, and when it is written.
    struct count_table larger = {g_new(struct count_row, capacity), capacity};
    explicit_bzero(larger.slots, capacity * sizeof *larger.slots);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].value[0])
            add_at(&larger, home_slot(&larger, &table->slots[i]), &table->slots[i]);
    g_free(table->slots);
    *table = larger;
}

void count_table_add(struct count_table *table, const struct count_row *rows, size_t count) {
    for (size_t done = 0; done < count; done += BATCH) {
        size_t batch = MIN(count - done, BATCH), homes[BATCH];
        count_table_reserve(table, batch);
        for (size_t i = 0; i < batch; i++) {
            homes[i] = home_slot(table, &rows[done + i]);
            __builtin_prefetch(&table->slots[homes[i]].key);
            __builtin_prefetch(&table->slots[homes[i]].value[COUNT_VALUE_WORDS - 1]);
        }
        for (size_t i = 0; i < batch; i++)
            add_at(table, homes[i], &rows[done + i]);
    }
}

void count_table_merge(struct count_table *into, const struct count_table *from, uint64_t weight) {
    struct count_row batch[BATCH];
    size_t count = 0;
    for (size_t i = 0; i < from->capacity; i++) {
        if (!from->slots[i].value[0])
            continue;
        batch[count] = from->slots[i];
        for (size_t word = 0; word < COUNT_VALUE_WORDS; word++)
            batch[count].value[word] = saturating_mul(batch[count].value[word], weight);
        if (++count == BATCH) {
            count_table_add(into, batch, count);
            count = 0;
        }
    }
    count_table_add(into, batch, count);
}

void count_table_multiply(struct count_table *table, uint64_t factor) {
    g_assert(factor);
    for (size_t i = 0; i < table->capacity; i++)
        for (size_t word = 0; word < COUNT_VALUE_WORDS; word++)
            table->slots[i].value[word] = saturating_mul(table->slots[i].value[word], factor);
}

uint64_t count_table_total(const struct count_table *table) {
    uint64_t total = 0;
    for (size_t i = 0; i < table->capacity; i++)
        total = saturating_add(total, table->slots[i].value[0]);
    return total;
}

static int compare_rows(const void *left, const void *right) {
    const uint64_t *a = ((const struct count_row *)left)->key;
    const uint64_t *b = ((const struct count_row *)right)->key;
    return COMPARE(a[0], b[0]) ?: COMPARE(a[1], b[1]) ?: COMPARE(a[2], b[2]);
}

GArray *count_rows_sort(GArray *rows) {
    g_array_sort(rows, compare_rows);
    return rows;
}

GArray *count_table_rows(const struct count_table *table) {
    GArray *rows = g_array_sized_new(false, false, sizeof(struct count_row), table->size);
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].value[0])
            g_array_append_val(rows, table->slots[i]);
    return rows;
}
