#include "report/hot_code.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/demangle.h"

#define MAX_STRETCH (1 << 16) // Without symbols, a longer one is taken for a gap in the stack.

static struct hot_function *function_row(GArray *functions, GHashTable *rows,
                                         const struct binary_view *view, uint64_t address) {
    const struct symbol *symbol = binary_view_function_at(view, address);
    size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(rows, symbol));
    if (!number) {
        g_array_append_val(functions, ((struct hot_function){view, symbol}));
        number = functions->len;
        g_hash_table_insert(rows, (void *)symbol, GSIZE_TO_POINTER(number));
    }
    return &g_array_index(functions, struct hot_function, number - 1);
}

static int compare_heat(const void *left, const void *right) {
    const struct hot_function *a = left, *b = right;
    return COMPARE(b->samples, a->samples) ?: COMPARE(b->branches, a->branches);
}

GArray *hot_functions(const GPtrArray *views) {
    GArray *functions = g_array_new(false, false, sizeof(struct hot_function));
    for (size_t v = 0; v < views->len; v++) {
        const struct binary_view *view = views->pdata[v];
        g_autoptr(GHashTable) rows = g_hash_table_new(NULL, NULL);
        for (size_t i = 0; i < view->ips->len; i++) {
            const struct ip_count *ip = &g_array_index(view->ips, struct ip_count, i);
            add_weighted(&function_row(functions, rows, view, ip->address)->samples, ip->count, 1);
        }
        for (size_t i = 0; i < view->branches->len; i++) {
            const struct branch_count *row = &g_array_index(view->branches, struct branch_count, i);
            if (row->source < ADDRESS_OUTSIDE)
                add_weighted(&function_row(functions, rows, view, row->source)->branches,
                             row->count, 1);
        }
    }
    g_array_sort(functions, compare_heat); // Stable.
    return functions;
}

char *hot_function_name(const struct hot_function *function) {
    return function->symbol ? demangle(function->symbol->name)
                            : g_strdup_printf("[%s]", function->view->name);
}

// Rows of a count table, sorted, whose counts have become running sums. These may wrap, which
// their differences do not mind.
struct coverage {
    GArray *starts, *ends;
};

static GArray *running_sums(struct count_table *table) {
    GArray *rows = count_table_sorted(table);
    count_table_deinit(table);
    for (size_t i = 1; i < rows->len; i++)
        g_array_index(rows, struct count_row, i).value[0] +=
            g_array_index(rows, struct count_row, i - 1).value[0];
    return rows;
}

coverage *coverage_new(const struct binary_view *view) {
    struct count_table starts = {0}, ends = {0};
    for (size_t i = 0; i < view->branches->len; i++) {
        const struct branch_count *row = &g_array_index(view->branches, struct branch_count, i);
        if (row->next_source >= ADDRESS_OUTSIDE || row->next_source - row->target > MAX_STRETCH ||
            binary_view_function_at(view, row->target) !=
                binary_view_function_at(view, row->next_source))
            continue;
        count_table_add(&starts, &(struct count_row){{row->target}, {row->count}}, 1);
        count_table_add(&ends, &(struct count_row){{row->next_source}, {row->count}}, 1);
    }
    coverage *ran = g_new(coverage, 1);
    *ran = (coverage){running_sums(&starts), running_sums(&ends)};
    return ran;
}

void coverage_free(coverage *ran) {
    if (!ran)
        return;
    g_array_unref(ran->starts);
    g_array_unref(ran->ends);
    g_free(ran);
}

static uint64_t sum_below(const GArray *rows, uint64_t address) {
    const struct count_row *items = (const void *)rows->data;
    size_t below = COUNT_BELOW(items, rows->len, .key[0], address);
    return below ? items[below - 1].value[0] : 0;
}

struct branch_bias coverage_at(const coverage *ran, uint64_t address) {
    uint64_t ended = sum_below(ran->ends, address);
    return (struct branch_bias){sum_below(ran->starts, address + 1) - ended,
                                sum_below(ran->ends, address + 1) - ended};
}
