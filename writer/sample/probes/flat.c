#include "writer/sample/probes/flat.h"

#include "core/numbers.h"

struct builder {
    const probed_code *probed;
    sample_profile *profile;
    struct sample_node **nodes; // By body.
};

static const struct probe_body *body_at(const struct builder *builder, uint32_t index) {
    return &builder->probed->table->bodies->items[index];
}

static struct sample_node *node_of(struct builder *builder, uint32_t index) {
    if (builder->nodes[index])
        return builder->nodes[index];
    const struct probe_body *body = body_at(builder, index);
    struct sample_node *parent =
        probe_body_has_call(body) ? node_of(builder, body->caller) : &builder->profile->top;
    builder->nodes[index] =
        probe_node_add(builder->profile, parent, body->call_index, body->function);
    return builder->nodes[index];
}

static void add_probe(struct builder *builder, const struct pseudo_probe *probe, uint64_t count) {
    struct sample_node *node = node_of(builder, probe->body);
    sample_node_add_record(node, probe_place(probe), count);
    const struct probe_body *body = body_at(builder, probe->body);
    if (probe->index == PROBE_ENTRY_INDEX && !probe_body_has_call(body))
        node->head = saturating_add(node->head, count);
    node->total = saturating_add(node->total, count);
    for (; count && probe_body_has_call(body); body = body_at(builder, body->caller)) {
        node = builder->nodes[body->caller];
        node->total = saturating_add(node->total, count);
    }
}

// Every probe of a function that ran gets a record. Clang takes a missing one for a probe that was
// optimized away, and infers its count.
static void add_probes(struct builder *builder) {
    const probed_code *probed = builder->probed;
    const executed_code *code = probed->code;
    g_autofree bool *is_sampled = g_new0(bool, code->instructions->len); // By entry.
    for (guint i = 0; i < code->instructions->len; i++)
        if (instruction_at(code, i)->starts_range && probed->entries[i] != NO_INSTRUCTION)
            is_sampled[probed->entries[i]] = true;
    for (guint i = 0; i < code->instructions->len; i++) {
        if (probed->entries[i] == NO_INSTRUCTION || !is_sampled[probed->entries[i]])
            continue;
        for (uint32_t k = probed->first_at[i]; k < probed->first_at[i + 1]; k++)
            add_probe(builder, probed->placed[k], instruction_at(code, i)->count);
    }
}

static void add_calls(struct builder *builder) {
    const GArray *branches = builder->probed->code->branches;
    for (guint i = 0; i < branches->len; i++) {
        struct counted_branch branch = g_array_index(branches, struct counted_branch, i);
        const struct pseudo_probe *call = probed_code_call_at(builder->probed, branch.source);
        const char *callee =
            call ? probed_code_callee(builder->probed, branch.target, builder->profile) : NULL;
        if (!callee)
            continue;
        add_probe(builder, call, 0);
        sample_node_add_call(node_of(builder, call->body), probe_place(call), callee, branch.count);
    }
}

void probe_profile_add_flat(sample_profile *profile, const probed_code *probed) {
    g_autofree struct sample_node **nodes =
        g_new0(struct sample_node *, probed->table->bodies->count);
    struct builder builder = {.probed = probed, .profile = profile, .nodes = nodes};
    add_probes(&builder);
    add_calls(&builder);
    sample_node_normalize(&profile->top, RECORDS_ADD);
    for (uint32_t i = 0; i < profile->top.child_count; i++)
        sample_node_raise_records_to_calls(profile->top.children[i]);
}
