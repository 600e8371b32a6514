// The questions about a whole binary's DWARF, which no address narrows down.

#include "core/numbers.h"
#include "symbolizer/dwarf/tree.h"
#include "symbolizer/dwarf/unit_index.h"
#include "symbolizer/pseudo_probes.h"

static GPtrArray *copy_keys(GHashTable *table) {
    GPtrArray *keys = g_ptr_array_new_full(g_hash_table_size(table), g_free);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);)
        g_ptr_array_add(keys, g_strdup(key));
    return keys;
}

static int compare_producers(const void *left, const void *right, void *unit_counts) {
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    return COMPARE(GPOINTER_TO_SIZE(g_hash_table_lookup(unit_counts, b)),
                   GPOINTER_TO_SIZE(g_hash_table_lookup(unit_counts, a)))
               ?: strcmp(a, b);
}

static void summarize_units(unit_index *index, bool needs_lines, GHashTable *unit_counts,
                            struct debug_summary *ret) {
    const char *bare_name = NULL, *bare_producer = NULL;
    g_autoptr(dwarf_reader) reader = dwarf_reader_new(index->supplement);
    ret->path = g_strdup(index->path);
    ret->units = index->units->count;
    for (size_t i = 0; i < index->units->count; i++) {
        const struct indexed_unit *unit = &index->units->items[i];
        ret->split_units += unit->is_split;
        struct unit_entries entries;
        g_autoptr(fdotap_error) err = unit_open(index, reader, unit, &entries);
        if (err) {
            ret->problem = ret->problem ?: g_steal_pointer(&err);
            continue;
        }
        const char *producer = entry_string(&entries.tree, FIELD_PRODUCER);
        if (producer) {
            size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(unit_counts, producer));
            g_hash_table_insert(unit_counts, (char *)producer, GSIZE_TO_POINTER(count + 1));
        }
        if (!unit_has_decl_lines(reader, &entries.tree) && ret->units_without_decl_lines++ == 0) {
            bare_name = entry_string(&entries.tree, FIELD_NAME);
            bare_producer = producer;
        }
    }
    if (!ret->problem && needs_lines && ret->units_without_decl_lines)
        ret->problem = unit_index_lacks_decl_lines(index, ret->units_without_decl_lines, bare_name,
                                                   bare_producer);
}

void debug_info_summarize(debug_info *info, struct debug_summary *ret) {
    g_autoptr(GHashTable) unit_counts = g_hash_table_new(g_str_hash, g_str_equal);
    unit_index *index;
    *ret = (struct debug_summary){.problem = debug_info_units(info, &index)};
    bool needs_lines = !pseudo_probes_are_in(debug_info_symbol_file(info));
    if (!ret->problem)
        summarize_units(index, needs_lines, unit_counts, ret);
    ret->producers = copy_keys(unit_counts);
    g_ptr_array_sort_with_data(ret->producers, compare_producers, unit_counts);
}

void debug_summary_deinit(struct debug_summary *summary) {
    g_free(summary->path);
    g_clear_pointer(&summary->producers, g_ptr_array_unref);
    fdotap_error_free(summary->problem);
}
