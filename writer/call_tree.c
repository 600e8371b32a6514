#include "writer/call_tree.h"

#include "core/numbers.h"
#include "symbolizer/demangle.h"

DEFINE_ARRAY(number_array, uint32_t);

struct builder {
    call_tree *tree;
    GHashTable *functions, *nodes; // Each gives a key its number, plus 1.
};

static uint32_t find_function(struct builder *b, const struct binary_view *view, const char *symbol,
                              bool is_inlined) {
    g_autofree char *key =
        g_strdup_printf("%p %d %s", (const void *)view, is_inlined, symbol ?: "");
    size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(b->functions, key));
    if (!number) {
        struct tree_function function = {.view = view, .is_inlined = is_inlined};
        function.name =
            symbol ? demangle(symbol) : g_strdup_printf("[%s]", view ? view->name : "unknown");
        tree_function_array_append(b->tree->functions, function);
        number = b->tree->functions->count;
        g_hash_table_insert(b->functions, g_steal_pointer(&key), GSIZE_TO_POINTER(number));
    }
    return number - 1;
}

static uint32_t find_node(struct builder *b, uint32_t caller, uint32_t function) {
    // A pointer's hash is its low half, so that has something of both numbers.
    void *key = GSIZE_TO_POINTER((uint64_t)caller << 32 | (function ^ caller * 0x9e3779b1U));
    size_t number = GPOINTER_TO_SIZE(g_hash_table_lookup(b->nodes, key));
    if (!number) {
        tree_node_array_append(b->tree->nodes,
                               (struct tree_node){.caller = caller, .function = function});
        number = b->tree->nodes->count;
        g_hash_table_insert(b->nodes, key, GSIZE_TO_POINTER(number));
    }
    return number - 1;
}

// The innermost first. The outermost name is the symbol's, as in `report`.
static number_array *functions_at(struct builder *b, const struct stack_place *place) {
    number_array *functions = number_array_new();
    const struct inline_scope *scope = place->source.scope;
    for (; scope && scope->caller; scope = scope->caller)
        number_array_append(functions,
                            find_function(b, place->view, inline_scope_name(scope), true));
    const char *name = scope ? inline_scope_name(scope) : NULL;
    if (place->symbol)
        name = place->symbol->name;
    number_array_append(functions, find_function(b, place->view, name, false));
    return functions;
}

static void add_stacks(struct builder *b, const sampled_stacks *stacks) {
    g_autoptr(GPtrArray) by_place =
        g_ptr_array_new_with_free_func((GDestroyNotify)number_array_free);
    for (size_t i = 0; i < stacks->places->count; i++)
        g_ptr_array_add(by_place, functions_at(b, &stacks->places->items[i]));
    g_autofree uint32_t *in_tree = g_new(uint32_t, stacks->nodes->count);
    for (size_t i = 0; i < stacks->nodes->count; i++) {
        const struct stack_node *from = &stacks->nodes->items[i];
        const number_array *functions = by_place->pdata[from->place];
        uint32_t node = from->caller == STACK_NO_CALLER ? 0 : in_tree[from->caller];
        for (size_t f = functions->count; f-- > 0;)
            node = find_node(b, node, functions->items[f]);
        in_tree[i] = node;
        add_weighted(&b->tree->nodes->items[node].own_time, from->nanoseconds, 1);
    }
}

// Samples outside every binary have no weights of their own, and get the mean of the others.
static void add_elsewhere(struct builder *b, const fdotap_recording *recording, const char *name,
                          uint64_t samples) {
    struct table_weight all = recording_weights(recording).samples;
    if (!samples || !all.counts)
        return;
    uint32_t node = find_node(b, 0, find_function(b, NULL, name, false));
    add_weighted(&b->tree->nodes->items[node].own_time, samples,
                 mean_cycles(all.cycles, wide_mul(all.counts, CYCLES_PER_NS)));
}

call_tree *call_tree_new(const fdotap_recording *recording, const sampled_stacks *stacks) {
    call_tree *tree = g_new(call_tree, 1);
    *tree = (call_tree){.functions = tree_function_array_new(), .nodes = tree_node_array_new()};
    tree_node_array_append(tree->nodes, (struct tree_node){0});
    g_autoptr(GHashTable) functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) nodes = g_hash_table_new(NULL, NULL);
    struct builder b = {.tree = tree, .functions = functions, .nodes = nodes};
    add_stacks(&b, stacks);
    add_elsewhere(&b, recording, "[kernel]", binary_views_kernel_samples(stacks->views, recording));
    add_elsewhere(&b, recording, NULL, recording_counter(recording, COUNTER_UNATTRIBUTED));
    for (size_t i = tree->nodes->count; i-- > 1;) {
        struct tree_node *node = &tree->nodes->items[i];
        add_weighted(&node->total_time, node->own_time, 1);
        add_weighted(&tree->nodes->items[node->caller].total_time, node->total_time, 1);
    }
    return tree;
}

void call_tree_free(call_tree *tree) {
    if (!tree)
        return;
    for (size_t i = 0; i < tree->functions->count; i++)
        g_free(tree->functions->items[i].name);
    tree_function_array_free(tree->functions);
    tree_node_array_free(tree->nodes);
    g_free(tree);
}
