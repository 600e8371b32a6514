// Merging MemProf models. Ids are local to a file, so contexts meet by their frames.
#include "writer/indexed/memprof_model.h"

#include "core/numbers.h"

struct merge {
    memprof *into;
    GHashTable *stacks; // Each stack of the other profile to its twin here.
    uint64_t weight;
};

static const struct memprof_stack *import_stack(struct merge *merge,
                                                const struct memprof_stack *stack) {
    const struct memprof_stack *twin = g_hash_table_lookup(merge->stacks, stack);
    if (stack && !twin) {
        twin = memprof_push(merge->into, import_stack(merge, stack->callers), &stack->frame);
        g_hash_table_insert(merge->stacks, (void *)stack, (void *)twin);
    }
    return twin;
}

static void merge_record(struct merge *merge, const struct memprof_record *record) {
    TREE_FOR_EACH(node, record->contexts) {
        const struct memprof_context *context = g_tree_node_value(node);
        memprof_file_context(merge->into, record->function, import_stack(merge, context->stack),
                             &context->block, merge->weight);
    }
    TREE_FOR_EACH(node, record->call_sites) {
        const struct memprof_call_site *site = g_tree_node_value(node);
        struct memprof_call_site *twin =
            memprof_file_call_site(merge->into, record->function, import_stack(merge, site->stack));
        if (site->callees)
            TREE_FOR_EACH(callee, site->callees)
                memprof_add_callee(twin, *(const uint64_t *)g_tree_node_key(callee));
    }
}

static void merge_data(struct merge *merge, const char *symbol, uint64_t literal,
                       const struct memprof_data *data) {
    struct memprof_data *twin = memprof_add_data(merge->into, symbol, literal,
                                                 saturating_mul(data->accesses, merge->weight));
    TREE_FOR_EACH(node, data->locations) {
        const struct memprof_location *location = g_tree_node_key(node);
        memprof_add_location(twin, memprof_intern_file(merge->into, location->file),
                             location->line);
    }
}

fdotap_error *memprof_check_merge(const memprof *into, const memprof *from) {
    uint32_t differing = (into->schema ^ from->schema) & MEMPROF_SCHEMA_HOT_COLD;
    if (!differing || !g_tree_nnodes(into->records) || !g_tree_nnodes(from->records))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_MISMATCH, "only some MemProf schemas have %s",
                                     memprof_fields[__builtin_ctz(differing)].name),
                           "write every input with the hot/cold or the full schema");
}

void memprof_merge(memprof *into, const memprof *from, uint64_t weight) {
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    struct merge merge = {into, stacks, weight};
    if (g_tree_nnodes(from->records))
        into->schema &= from->schema;
    TREE_FOR_EACH(node, from->records)
        merge_record(&merge, g_tree_node_value(node));
    TREE_FOR_EACH(node, from->symbols)
        merge_data(&merge, g_tree_node_key(node), 0, g_tree_node_value(node));
    TREE_FOR_EACH(node, from->literals)
        merge_data(&merge, NULL, *(const uint64_t *)g_tree_node_key(node), g_tree_node_value(node));
    TREE_FOR_EACH(node, from->cold_symbols)
        memprof_add_cold_data(into, g_tree_node_key(node));
    TREE_FOR_EACH(node, from->cold_literals)
        memprof_add_cold_literal(into, *(const uint64_t *)g_tree_node_key(node));
}
