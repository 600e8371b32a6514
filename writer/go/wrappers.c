#include "writer/go/wrappers.h"

#include "core/sorted.h"

enum { MAX_WRAPPERS_IN_A_ROW = 4 };

// A wrapper calls these for its own needs.
static bool is_housekeeping(const char *name) {
    return g_str_has_prefix(name, "runtime.morestack") || g_str_has_prefix(name, "runtime.duff") ||
           g_str_equal(name, "runtime.panicwrap");
}

// The edges that leave each wrapper for the functions that it wraps, sorted.
static GArray *edges_from_wrappers(const go_calls *calls) {
    const struct go_callable *functions = calls->functions->items;
    GArray *edges = g_array_new(false, false, sizeof(struct count_row));
    for (size_t i = 0; i < calls->edges->len; i++) {
        const struct count_row *edge = &g_array_index(calls->edges, struct count_row, i);
        if (functions[edge->key[CALL_CALLER]].is_wrapper &&
            !is_housekeeping(functions[edge->key[CALL_CALLEE]].name))
            g_array_append_vals(edges, edge, 1);
    }
    return edges;
}

static void pass_through(const struct count_row *edge, const GArray *wrapped,
                         struct count_table *into) {
    const struct count_row *all = (const void *)wrapped->data;
    size_t first = COUNT_BELOW(all, wrapped->len, .key[CALL_CALLER], edge->key[CALL_CALLEE]);
    size_t end = COUNT_UP_TO(all, wrapped->len, .key[CALL_CALLER], edge->key[CALL_CALLEE]);
    if (first == end)
        count_table_add(into, edge, 1);
    uint128 total = 0;
    for (size_t i = first; i < end; i++)
        total += all[i].value[0];
    for (size_t i = first; i < end; i++) {
        struct count_row share = *edge;
        share.key[CALL_CALLEE] = all[i].key[CALL_CALLEE];
        share.value[0] = (uint128)edge->value[0] * all[i].value[0] / total;
        if (share.value[0])
            count_table_add(into, &share, 1);
    }
}

void go_calls_skip_wrappers(go_calls *calls) {
    g_autoptr(GArray) wrapped = edges_from_wrappers(calls);
    for (int round = 0; round < MAX_WRAPPERS_IN_A_ROW; round++) {
        struct count_table passed = {0};
        for (size_t i = 0; i < calls->edges->len; i++) {
            const struct count_row *edge = &g_array_index(calls->edges, struct count_row, i);
            if (!calls->functions->items[edge->key[CALL_CALLER]].is_wrapper)
                pass_through(edge, wrapped, &passed);
        }
        g_array_unref(calls->edges);
        calls->edges = count_table_sorted(&passed);
        count_table_deinit(&passed);
    }
}
