#include "writer/bolt/fdata.h"

#include "core/numbers.h"
#include "symbolizer/symbol_table.h"

#include <stdlib.h>
#include <string.h>

// A row's key is both names with the kind, then both offsets. A count may be zero, and the table's
// first value may not.
enum { VALUE_PRESENT, VALUE_COUNT, VALUE_MISPREDICTS };
enum { NAME_BITS = 31 };

static int compare_text(const void *left, const void *right, void *unused) {
    return strcmp(left, right);
}

fdata *fdata_new(void) {
    fdata *profile = g_new(fdata, 1);
    *profile = (fdata){.events = g_tree_new_full(compare_text, NULL, g_free, NULL),
                       .names = g_ptr_array_new_with_free_func(g_free),
                       .numbers = g_hash_table_new(symbol_name_hash, g_str_equal)};
    g_ptr_array_add(profile->names, g_strdup(FDATA_UNKNOWN_TEXT));
    return profile;
}

void fdata_free(fdata *profile) {
    if (!profile)
        return;
    g_tree_unref(profile->events);
    g_hash_table_unref(profile->numbers);
    g_ptr_array_unref(profile->names);
    count_table_deinit(&profile->counts);
    g_free(profile);
}

uint32_t fdata_name(fdata *profile, const char *name) {
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(profile->numbers, name));
    if (!number) {
        number = profile->names->len;
        g_ptr_array_add(profile->names, g_strdup(name));
        g_hash_table_insert(profile->numbers, profile->names->pdata[number],
                            GUINT_TO_POINTER(number));
    }
    return number;
}

void fdata_add(fdata *profile, const GArray *records) {
    count_table_reserve(&profile->counts, records->len);
    struct count_row rows[256];
    size_t used = 0;
    for (size_t i = 0; i < records->len; i++) {
        const struct fdata_record *r = &g_array_index(records, struct fdata_record, i);
        uint64_t names = ((uint64_t)r->kind << NAME_BITS | r->from.name) << NAME_BITS | r->to.name;
        rows[used++] = (struct count_row){{names, r->from.offset, r->to.offset},
                                          {1, r->count, r->mispredicts}};
        if (used == G_N_ELEMENTS(rows) || i + 1 == records->len) {
            count_table_add(&profile->counts, rows, used);
            used = 0;
        }
    }
}

static struct fdata_record record_of(const struct count_row *row) {
    uint64_t names = row->key[0], mask = ((uint64_t)1 << NAME_BITS) - 1;
    return (struct fdata_record){names >> 2 * NAME_BITS,
                                 {row->key[1], names >> NAME_BITS & mask},
                                 {row->key[2], names & mask},
                                 row->value[VALUE_COUNT],
                                 row->value[VALUE_MISPREDICTS]};
}

static gboolean copy_event(void *name, void *unused, void *events) {
    g_tree_insert(events, g_strdup(name), NULL);
    return false;
}

void fdata_merge(fdata *into, const fdata *from) {
    g_tree_foreach(from->events, copy_event, into->events);
    g_autofree uint32_t *numbers = g_new0(uint32_t, from->names->len);
    for (size_t i = FDATA_UNKNOWN + 1; i < from->names->len; i++)
        numbers[i] = fdata_name(into, from->names->pdata[i]);
    g_autoptr(GArray) rows = count_table_rows(&from->counts);
    g_autoptr(GArray) records =
        g_array_sized_new(false, false, sizeof(struct fdata_record), rows->len);
    for (size_t i = 0; i < rows->len; i++) {
        struct fdata_record record = record_of(&g_array_index(rows, struct count_row, i));
        record.from.name = numbers[record.from.name];
        record.to.name = numbers[record.to.name];
        g_array_append_val(records, record);
    }
    fdata_add(into, records);
}

static int compare_names(const void *left, const void *right, void *context) {
    char **names = context;
    return strcmp(names[*(const uint32_t *)left], names[*(const uint32_t *)right]);
}

// The place of each name in byte order, with the unknown one first.
static uint32_t *rank_names(const GPtrArray *names) {
    g_autofree uint32_t *order = g_new(uint32_t, names->len);
    for (size_t i = 0; i < names->len; i++)
        order[i] = i;
    qsort_r(order + 1, names->len - 1, sizeof *order, compare_names, names->pdata);
    uint32_t *ranks = g_new(uint32_t, names->len);
    for (size_t i = 0; i < names->len; i++)
        ranks[order[i]] = i;
    return ranks;
}

static int compare_in_group(const void *left, const void *right, void *context) {
    const struct fdata_record *a = left, *b = right;
    const uint32_t *ranks = context;
    return COMPARE(a->from.name == FDATA_UNKNOWN, b->from.name == FDATA_UNKNOWN)
               ?: COMPARE(a->from.offset, b->from.offset)
               ?: COMPARE(ranks[a->to.name], ranks[b->to.name])
                  ?: COMPARE(a->to.offset, b->to.offset);
}

static size_t group_of(const struct fdata_record *record, const uint32_t *ranks, size_t names) {
    return (record->kind == FDATA_MEMORY) * names + ranks[fdata_owner(record)];
}

// Deals the records out to their functions, which leaves only short runs to sort.
GArray *fdata_records(const fdata *profile) {
    const struct count_table *counts = &profile->counts;
    size_t names = profile->names->len, groups = 2 * names;
    g_autofree uint32_t *ranks = rank_names(profile->names);
    g_autofree size_t *starts = g_new0(size_t, groups + 1);
    for (size_t i = 0; i < counts->capacity; i++) {
        struct fdata_record record = record_of(&counts->slots[i]);
        starts[group_of(&record, ranks, names)] += counts->slots[i].value[VALUE_PRESENT] != 0;
    }
    for (size_t group = 1; group <= groups; group++)
        starts[group] += starts[group - 1];
    GArray *records = g_array_sized_new(false, false, sizeof(struct fdata_record), counts->size);
    struct fdata_record *all = (void *)g_array_set_size(records, counts->size)->data;
    for (size_t i = 0; i < counts->capacity; i++) {
        struct fdata_record record = record_of(&counts->slots[i]);
        if (counts->slots[i].value[VALUE_PRESENT])
            all[--starts[group_of(&record, ranks, names)]] = record;
    }
    for (size_t group = 0; group < groups; group++)
        if (starts[group + 1] - starts[group] > 1)
            qsort_r(all + starts[group], starts[group + 1] - starts[group], sizeof *all,
                    compare_in_group, ranks);
    return records;
}

// printf would take most of the time that writing does.
static void put_number(GString *line, uint64_t value, unsigned base) {
    char digits[24], *start = digits + sizeof digits;
    do
        *--start = "0123456789abcdef"[value % base];
    while (value /= base);
    *--start = ' ';
    g_string_append_len(line, start, digits + sizeof digits - start);
}

static void put_count(GString *line, uint64_t count) {
    put_number(line, MIN(count, (uint64_t)INT64_MAX), 10); // llvm-bolt's counts are signed.
}

static void put_place(GString *line, const fdata *profile, enum fdata_kind kind,
                      struct fdata_place place) {
    g_string_append_c(line, (kind == FDATA_MEMORY ? '3' : '0') + (place.name != FDATA_UNKNOWN));
    g_string_append_c(line, ' ');
    for (const char *rest = profile->names->pdata[place.name]; *rest;) {
        size_t plain = strcspn(rest, " \\");
        g_string_append_len(line, rest, plain);
        if (*(rest += plain)) {
            g_string_append_c(line, '\\');
            g_string_append_c(line, *rest++);
        }
    }
    put_number(line, place.offset, 16);
}

static gboolean write_event(void *name, void *unused, void *out) {
    fprintf(out, " %s", (char *)name);
    return false;
}

void fdata_write(const fdata *profile, FILE *out) {
    // llvm-bolt takes the two headers only in this order.
    if (profile->is_sampled) {
        fputs("no_lbr", out);
        g_tree_foreach(profile->events, write_event, out);
        fputc('\n', out);
    }
    if (profile->is_translated)
        fputs("boltedcollection\n", out);
    g_autoptr(GArray) records = fdata_records(profile);
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < records->len; i++) {
        const struct fdata_record *record = &g_array_index(records, struct fdata_record, i);
        put_place(text, profile, record->kind, record->from);
        if (record->kind != FDATA_SAMPLE) {
            g_string_append_c(text, ' ');
            put_place(text, profile, record->kind, record->to);
        }
        if (record->kind == FDATA_BRANCH)
            put_count(text, record->mispredicts);
        put_count(text, record->count);
        g_string_append_c(text, '\n');
        if (text->len >= 1 << 16 || i + 1 == records->len) {
            fwrite(text->str, 1, text->len, out);
            g_string_truncate(text, 0);
        }
    }
}
