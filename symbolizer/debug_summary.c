// The questions about a whole binary's DWARF, which no address narrows down.

#include "core/numbers.h"
#include "symbolizer/dwarf/entries.h"
#include "symbolizer/dwarf/units.h"

#include <dwarf.h>

struct name_search {
    const unit_index *index;
    GHashTable *names;
};

static bool has_live_code(const unit_index *index, Dwarf_Die *entry) {
    Dwarf_Addr base, start, end;
    if (entry_has_code(entry))
        for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
            if (start < end && unit_index_is_live(index, start))
                return true;
    return false;
}

static enum entry_step take_name(Dwarf_Die *entry, int tag, void **state, void *context) {
    struct name_search *search = context;
    struct declaration found;
    if (tag == DW_TAG_subprogram && has_live_code(search->index, entry) &&
        entry_declaration(entry, &found) && (found.linkage_name || found.name))
        g_hash_table_add(search->names, (char *)(found.linkage_name ?: found.name));
    return tag_may_hold_functions(tag) ? ENTRY_ENTER : ENTRY_SKIP;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static GPtrArray *copy_keys(GHashTable *table) {
    GPtrArray *keys = g_ptr_array_new_full(g_hash_table_size(table), g_free);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table);
    for (void *key; g_hash_table_iter_next(&iterator, &key, NULL);)
        g_ptr_array_add(keys, g_strdup(key));
    return keys;
}

fdotap_error *debug_info_function_names(debug_info *info, GPtrArray **ret) {
    unit_index *index;
    TRY(debug_info_units(info, &index));
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < index->units->len; i++) {
        struct unit *unit = &g_array_index(index->units, struct unit, i);
        struct unit_entries entries;
        TRY(unit_open(index, index->readers->pdata[0], unit, &entries));
        const char *damage =
            entries_walk(&entries.tree, take_name, &(struct name_search){index, names});
        if (damage)
            unit_report_damage(index, unit, damage);
    }
    *ret = copy_keys(names);
    g_ptr_array_sort(*ret, compare_names);
    return NULL;
}

static int compare_producers(const void *left, const void *right, void *unit_counts) {
    const char *a = *(char *const *)left, *b = *(char *const *)right;
    return COMPARE(GPOINTER_TO_SIZE(g_hash_table_lookup(unit_counts, b)),
                   GPOINTER_TO_SIZE(g_hash_table_lookup(unit_counts, a)))
               ?: strcmp(a, b);
}

static void summarize_units(unit_index *index, GHashTable *unit_counts, struct debug_summary *ret) {
    const char *bare_name = NULL, *bare_producer = NULL;
    ret->path = g_strdup(index->path);
    ret->units = index->units->len;
    for (size_t i = 0; i < index->units->len; i++) {
        const struct unit *unit = &g_array_index(index->units, struct unit, i);
        ret->split_units += unit->is_split;
        struct unit_entries entries;
        g_autoptr(fdotap_error) err = unit_open(index, index->readers->pdata[0], unit, &entries);
        if (err) {
            ret->problem = ret->problem ?: g_steal_pointer(&err);
            continue;
        }
        const char *producer = entry_string(&entries.tree, DW_AT_producer);
        if (producer) {
            size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(unit_counts, producer));
            g_hash_table_insert(unit_counts, (char *)producer, GSIZE_TO_POINTER(count + 1));
        }
        if (!unit_has_decl_lines(&entries.tree) && ret->units_without_decl_lines++ == 0) {
            bare_name = entry_string(&entries.tree, DW_AT_name);
            bare_producer = producer;
        }
    }
    if (!ret->problem && ret->units_without_decl_lines)
        ret->problem = unit_index_lacks_decl_lines(index, ret->units_without_decl_lines, bare_name,
                                                   bare_producer);
}

void debug_info_summarize(debug_info *info, struct debug_summary *ret) {
    g_autoptr(GHashTable) unit_counts = g_hash_table_new(g_str_hash, g_str_equal);
    unit_index *index;
    *ret = (struct debug_summary){.problem = debug_info_units(info, &index)};
    if (!ret->problem)
        summarize_units(index, unit_counts, ret);
    ret->producers = copy_keys(unit_counts);
    g_ptr_array_sort_with_data(ret->producers, compare_producers, unit_counts);
}

void debug_summary_deinit(struct debug_summary *summary) {
    g_free(summary->path);
    g_clear_pointer(&summary->producers, g_ptr_array_unref);
    fdotap_error_free(summary->problem);
}
