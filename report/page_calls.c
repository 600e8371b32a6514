#include "report/page_calls.h"

#include "core/text.h"
#include "symbolizer/instructions.h"
#include "writer/call_tree.h"

// A tree of more nodes loses those with less than this part of the time, which no screen shows.
enum { MOST_NODES = 50000 };

static json_t *frames_to_json(const call_tree *tree, GPtrArray *views) {
    json_t *frames = json_array();
    for (size_t i = 0; i < tree->functions->count; i++) {
        const struct tree_function *function = &tree->functions->items[i];
        guint index;
        int binary = g_ptr_array_find(views, function->view, &index) ? (int)index : -1;
        json_array_append_new(frames, json_pack("[o i i]", text_to_json(function->name), binary,
                                                function->is_inlined));
    }
    return frames;
}

static json_t *nodes_to_json(const call_tree *tree) {
    const tree_node_array *nodes = tree->nodes;
    uint64_t least = nodes->count > MOST_NODES ? nodes->items[0].total_time / MOST_NODES : 0;
    g_autofree uint32_t *numbers = g_new0(uint32_t, nodes->count);
    json_t *list = json_array();
    for (size_t i = 1; i < nodes->count; i++) {
        const struct tree_node *node = &nodes->items[i];
        if (node->total_time <= least)
            continue;
        json_array_append_new(list,
                              json_pack("[I I o o]", (json_int_t)numbers[node->caller],
                                        (json_int_t)node->function, count_to_json(node->own_time),
                                        count_to_json(node->total_time)));
        numbers[i] = json_array_size(list);
    }
    return list;
}

json_t *page_call_tree(const report *self) {
    g_autoptr(sampled_stacks) stacks = sampled_stacks_new(self->views, self->options);
    g_autoptr(call_tree) tree = call_tree_new(self->recording, stacks);
    json_t *binaries = json_array();
    for (size_t i = 0; i < stacks->views->len; i++) {
        const struct binary_view *view = stacks->views->pdata[i];
        json_array_append_new(binaries, text_to_json(view->recorded->path));
    }
    return json_pack("{so so so}", "binaries", binaries, "frames",
                     frames_to_json(tree, stacks->views), "nodes", nodes_to_json(tree));
}

static bool is_call(const struct binary_view *view, const decoder *code, uint64_t source,
                    const struct symbol *callee) {
    struct instruction found;
    if (source == ADDRESS_OUTSIDE)
        return true;
    if (!decoder_at(code, source, &found) || found.kind == INSTRUCTION_RETURN)
        return false;
    return found.kind == INSTRUCTION_CALL || binary_view_function_at(view, source) != callee;
}

// `numbers` gives each symbol its place among the functions, plus 1.
static void count_calls(const struct binary_view *view, GHashTable *numbers,
                        struct count_table *calls) {
    g_autoptr(decoder) code = NULL;
    if (view->job)
        fdotap_error_free(decoder_open(view->job->binary, &code));
    for (size_t i = 0; code && i < view->branches->len; i++) {
        const struct branch_count *branch = &g_array_index(view->branches, struct branch_count, i);
        const struct symbol *callee = binary_view_function_at(view, branch->target);
        if (!callee || callee->address != branch->target ||
            !is_call(view, code, branch->source, callee))
            continue;
        const struct symbol *caller = binary_view_function_at(view, branch->source);
        struct count_row row = {.key = {GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, caller)),
                                        GPOINTER_TO_SIZE(g_hash_table_lookup(numbers, callee))},
                                .value = {branch->count}};
        if (row.key[1])
            count_table_add(calls, &row, 1);
    }
}

json_t *page_call_counts(const report *self) {
    g_autoptr(GHashTable) numbers = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < self->functions->len; i++) {
        const struct symbol *symbol = g_array_index(self->functions, struct hot_function, i).symbol;
        if (symbol)
            g_hash_table_insert(numbers, (void *)symbol, GSIZE_TO_POINTER(i + 1));
    }
    struct count_table calls = {0};
    for (size_t i = 0; i < self->views->len; i++)
        count_calls(self->views->pdata[i], numbers, &calls);
    g_autoptr(GArray) rows = count_table_sorted(&calls);
    count_table_deinit(&calls);
    json_t *list = json_array();
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        json_array_append_new(list,
                              json_pack("[I I o]", (json_int_t)row->key[0] - 1,
                                        (json_int_t)row->key[1] - 1, count_to_json(row->value[0])));
    }
    return list;
}
