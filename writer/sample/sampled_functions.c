#include "writer/sample/sampled_functions.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "writer/sample/names.h"

#include <xxhash.h>

struct search {
    const symbols *index;
    const struct symbol *functions;
    size_t count;
    bool *is_sampled;  // For each of the functions.
    GArray *uncovered; // Addresses in no symbol.
};

static void touch(struct search *search, uint64_t address) {
    if (address >= ADDRESS_OUTSIDE)
        return;
    const struct symbol *function = symbols_function_at(search->index, address);
    if (function)
        search->is_sampled[function - search->functions] = !function->is_plt;
    else
        g_array_append_val(search->uncovered, address);
}

// A collision only adds a function that nobody needs.
static void *stem_key(const char *name) {
    return GSIZE_TO_POINTER(XXH3_64bits(name, name_stem_length(name)));
}

static void add_symbol_ranges(const struct search *search, GArray *ranges) {
    g_autoptr(GHashTable) stems = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < search->count; i++)
        for (uint32_t j = 0; search->is_sampled[i] && j < search->functions[i].alias_count; j++)
            g_hash_table_add(stems, stem_key(search->functions[i].aliases[j].name));
    for (size_t i = 0; i < search->count; i++) {
        const struct symbol *function = &search->functions[i];
        struct code_range range = {function->address, function->address + function->size};
        if (!function->is_plt && g_hash_table_contains(stems, stem_key(function->name)))
            g_array_append_val(ranges, range);
    }
}

// The linker's -x drops local symbols and keeps their DWARF.
static fdotap_error *add_dwarf_ranges(debug_info *debug, GArray *addresses, GArray *ranges) {
    if (!addresses->len)
        return NULL;
    g_array_sort(addresses, compare_uint64);
    g_autoptr(inline_stacks) stacks = NULL;
    TRY(inline_stacks_find(debug, (uint64_t *)addresses->data, addresses->len,
                           INLINE_STACKS_FUNCTIONS_ONLY, &stacks));
    const struct inline_scope *previous = NULL;
    for (size_t i = 0; i < stacks->count; i++) {
        const struct inline_scope *scope = stacks->locations[i].scope;
        if (scope && scope != previous)
            g_array_append_vals(ranges, scope->function->ranges, scope->function->range_count);
        previous = scope;
    }
    return NULL;
}

static void join_overlaps(GArray *ranges) {
    g_array_sort(ranges, compare_uint64);
    struct code_range *all = (struct code_range *)ranges->data;
    guint kept = 0;
    for (guint i = 0; i < ranges->len; i++) {
        if (kept && all[i].start < all[kept - 1].end)
            all[kept - 1].end = MAX(all[kept - 1].end, all[i].end);
        else
            all[kept++] = all[i];
    }
    g_array_set_size(ranges, kept);
}

fdotap_error *sampled_functions_find(const writer_job *job, const context_profile *contexts,
                                     debug_info *debug, const symbols *index, GArray **ret) {
    size_t count;
    const struct symbol *functions = symbols_functions(index, &count);
    g_autofree bool *is_sampled = g_new0(bool, count);
    g_autoptr(GArray) uncovered = g_array_new(false, false, sizeof(uint64_t));
    struct search search = {index, functions, count, is_sampled, uncovered};
    for (guint i = 0; i < job->branches->len; i++) {
        touch(&search, g_array_index(job->branches, struct branch_count, i).source);
        touch(&search, g_array_index(job->branches, struct branch_count, i).target);
    }
    for (guint i = 0; !job->branches->len && i < job->ips->len; i++)
        touch(&search, g_array_index(job->ips, struct ip_count, i).address);
    for (guint i = 1; contexts && i < contexts->contexts->count; i++)
        touch(&search, contexts->contexts->items[i].return_offset - 1);

    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct code_range));
    add_symbol_ranges(&search, ranges);
    TRY(add_dwarf_ranges(debug, uncovered, ranges));
    join_overlaps(ranges);
    *ret = g_steal_pointer(&ranges);
    return NULL;
}

bool sampled_functions_complete(GArray *ranges, const inline_stacks *stacks) {
    guint known = ranges->len;
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    const struct code_function *function = NULL;
    for (size_t i = 0; i < stacks->count; i++) {
        const struct inline_scope *scope = stacks->locations[i].scope;
        if (!scope || scope->function == function)
            continue;
        function = scope->function;
        if (!g_hash_table_add(seen, (void *)function))
            continue;
        for (size_t j = 0; j < function->range_count; j++) {
            struct code_range part = function->ranges[j];
            const struct code_range *all = (const struct code_range *)ranges->data;
            size_t before = COUNT_UP_TO(all, known, .start, part.start);
            if (part.start < part.end && (!before || all[before - 1].end <= part.start))
                g_array_append_val(ranges, part);
        }
    }
    bool has_grown = ranges->len > known;
    join_overlaps(ranges);
    return has_grown;
}
