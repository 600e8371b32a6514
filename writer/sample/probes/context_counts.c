#include "writer/sample/probes/context_counts.h"

#include "core/numbers.h"
#include "writer/sample/probes/tail_calls.h"

// Where the callees of a call go in the tree.
struct call_site {
    struct probe_context *caller; // The root, if the caller is unknown.
    uint32_t index;
    uint32_t instruction; // NO_INSTRUCTION at the root.
};

// A body, within the stack that is being counted.
struct visit {
    struct probe_context *context; // NULL until a count falls into it.
    bool has_blocks;
};

struct counter {
    const probed_code *probed;
    context_tree *tree;
    tail_calls *tail_calls;
    struct call_site *sites; // For each stack: its innermost call.
    // These describe one stack, and are cleared for the next.
    uint32_t stack;
    struct visit *visits; // By body.
    uint64_t *counts;     // By probe.
    index_list *visited_bodies;
};

static const struct probe_body *body_at(const struct counter *counter, uint32_t index) {
    return &counter->probed->table->bodies->items[index];
}

static struct call_site unknown_site(const struct counter *counter) {
    return (struct call_site){.caller = counter->tree->root, .instruction = NO_INSTRUCTION};
}

static struct probe_context *enter_body(struct counter *counter, struct call_site site,
                                        uint32_t index) {
    const struct probe_body *body = body_at(counter, index);
    if (body->caller == PROBE_NO_BODY)
        return context_enter(counter->tree, site.caller, site.index, body->function);
    if (!probe_body_has_call(body))
        return context_enter(counter->tree, counter->tree->root, 0, body->function);
    struct probe_context *caller = enter_body(counter, site, body->caller);
    return context_enter(counter->tree, caller, body->call_index, body->function);
}

// A call without a probe, such as two that were merged, cuts the context: Clang could not find it.
static struct call_site enter_call(struct counter *counter, struct call_site outer,
                                   uint32_t instruction) {
    const struct pseudo_probe *probe = probed_code_call_at(counter->probed, instruction);
    if (!probe)
        return unknown_site(counter);
    return (struct call_site){
        .caller = enter_body(counter, outer, probe->body),
        .index = probe->index,
        .instruction = instruction,
    };
}

// The call or tail call that entered the function around `instruction`, which ran on that stack.
static struct call_site site_above(struct counter *counter, uint32_t stack, uint32_t instruction) {
    struct call_site site = counter->sites[stack];
    if (site.instruction == NO_INSTRUCTION || instruction == NO_INSTRUCTION)
        return site;
    const index_list *jumps =
        tail_calls_between(counter->tail_calls, site.instruction, instruction);
    if (!jumps)
        return unknown_site(counter);
    for (guint i = 0; i < jumps->count; i++)
        site = enter_call(counter, site, jumps->items[i]);
    return site;
}

static void find_sites(struct counter *counter) {
    const executed_code *code = counter->probed->code;
    const calling_context_array *stacks = code->contexts->contexts;
    counter->sites[0] = unknown_site(counter);
    for (guint i = 1; i < stacks->count; i++) {
        uint32_t call = executed_code_call_before(code, stacks->items[i].return_offset);
        struct call_site outer = site_above(counter, stacks->items[i].caller, call);
        counter->sites[i] = enter_call(counter, outer, call);
    }
}

static struct visit *count_probe(struct counter *counter, const struct pseudo_probe *probe,
                                 uint64_t count) {
    uint64_t *sum = &counter->counts[probe - counter->probed->table->probes->items];
    *sum = saturating_add(*sum, count);
    struct visit *visit = &counter->visits[probe->body];
    if (visit->context)
        return visit;
    uint32_t instruction = executed_code_find(counter->probed->code, probe->address);
    struct call_site site = site_above(counter, counter->stack, instruction);
    visit->context = enter_body(counter, site, probe->body);
    struct sample_node *node = context_counts(counter->tree, visit->context);
    if (body_at(counter, probe->body)->caller != PROBE_NO_BODY)
        node->attributes |= ATTRIBUTE_WAS_INLINED;
    index_list_append(counter->visited_bodies, probe->body);
    return visit;
}

static void count_range(struct counter *counter, const struct context_count *range) {
    const probed_code *probed = counter->probed;
    uint32_t first = executed_code_find(probed->code, range->from);
    uint32_t last = executed_code_find(probed->code, range->to);
    if (!executed_code_runs_straight(probed->code, first, last))
        return;
    for (uint32_t i = probed->first_at[first]; i < probed->first_at[last + 1]; i++)
        if (!probed->placed[i]->is_call)
            count_probe(counter, probed->placed[i], range->count)->has_blocks = true;
}

static void count_branch(struct counter *counter, const struct context_count *branch) {
    const probed_code *probed = counter->probed;
    const struct pseudo_probe *call =
        probed_code_call_at(probed, executed_code_find(probed->code, branch->from));
    if (!call)
        return;
    struct sample_node *node = count_probe(counter, call, branch->count)->context->counts;
    uint32_t target = executed_code_find(probed->code, branch->to);
    const char *callee = probed_code_callee(probed, target, counter->tree->store);
    if (callee)
        sample_node_add_call(node, probe_place(call), callee, branch->count);
}

static void add_record(struct sample_node *node, uint64_t place, uint64_t count) {
    node->total = saturating_add(node->total, count);
    struct sample_record *last = node->record_count ? &node->records[node->record_count - 1] : NULL;
    if (last && last->place == place)
        last->count = saturating_add(last->count, count);
    else
        sample_node_add_record(node, place, count);
}

// An inlined call has no branch, so its callee's first block stands in.
static void add_entries(struct counter *counter, const struct probe_body *body,
                        struct probe_context *context, uint64_t count) {
    context->counts->head = saturating_add(context->counts->head, count);
    if (body->caller == PROBE_NO_BODY || !context->caller->function)
        return;
    struct sample_node *caller = context_counts(counter->tree, context->caller);
    uint64_t place = sample_place(context->call_index, 0);
    add_record(caller, place, count);
    sample_node_add_call(caller, place, body->function->name, count);
}

// Where a block ran, every probe gets a record. Clang takes a missing one for a probe that was
// optimized away, and infers its count.
static void finish_visit(struct counter *counter, uint32_t index) {
    const struct probe_body *body = body_at(counter, index);
    struct visit visit = counter->visits[index];
    for (uint32_t i = body->first_probe; i < body->first_probe + body->probe_count; i++) {
        const struct pseudo_probe *probe = &counter->probed->table->probes->items[i];
        uint64_t count = counter->counts[i];
        if (count || visit.has_blocks)
            add_record(visit.context->counts, probe_place(probe), count);
        if (count && probe->index == PROBE_ENTRY_INDEX)
            add_entries(counter, body, visit.context, count);
        counter->counts[i] = 0;
    }
    counter->visits[index] = (struct visit){0};
}

static void count_stacks(struct counter *counter) {
    const context_profile *recorded = counter->probed->code->contexts;
    const context_count_array *ranges = recorded->ranges, *branches = recorded->branches;
    guint range = 0, branch = 0;
    for (; counter->stack < recorded->contexts->count; counter->stack++) {
        while (range < ranges->count && ranges->items[range].context == counter->stack)
            count_range(counter, &ranges->items[range++]);
        while (branch < branches->count && branches->items[branch].context == counter->stack)
            count_branch(counter, &branches->items[branch++]);
        for (guint i = 0; i < counter->visited_bodies->count; i++)
            finish_visit(counter, counter->visited_bodies->items[i]);
        g_array_set_size(&counter->visited_bodies->raw, 0);
    }
}

context_tree *context_tree_count(const probed_code *probed) {
    g_autoptr(tail_calls) graph = tail_calls_new(probed);
    g_autofree struct call_site *sites =
        g_new(struct call_site, probed->code->contexts->contexts->count);
    g_autofree struct visit *visits = g_new0(struct visit, probed->table->bodies->count);
    g_autofree uint64_t *counts = g_new0(uint64_t, probed->table->probes->count);
    g_autoptr(index_list) visited_bodies = index_list_new();
    struct counter counter = {
        .probed = probed,
        .tree = context_tree_new(),
        .tail_calls = graph,
        .sites = sites,
        .visits = visits,
        .counts = counts,
        .visited_bodies = visited_bodies,
    };
    find_sites(&counter);
    count_stacks(&counter);
    const struct sample_node *all = &counter.tree->store->top;
    for (uint32_t i = 0; i < all->child_count; i++)
        sample_node_normalize(all->children[i], RECORDS_ADD);
    return counter.tree;
}
