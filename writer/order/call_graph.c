#include "writer/order/call_graph.h"

#include "core/numbers.h"
#include "symbolizer/instructions.h"

struct builder {
    const symbols *index;
    const struct symbol *functions;
    struct call_node *nodes;
    // Timer recordings are among the inputs. Branches far outnumber samples and cover only the
    // other inputs, so then the samples alone tell how hot a function is.
    bool goes_by_samples;
    struct count_table calls; // (caller, callee) as indexes, to a count.
};

// Stubs are made by the linker and cannot be ordered.
static struct call_node *node_at(const struct builder *b, uint64_t address) {
    const struct symbol *symbol = symbols_function_at(b->index, address);
    return symbol && !symbol->is_plt ? &b->nodes[symbol - b->functions] : NULL;
}

static void add_samples(struct call_node *node, uint64_t count) {
    if (node)
        node->samples = saturating_add(node->samples, count);
}

static void mark_as_run(struct call_node *node) {
    if (node && !node->samples)
        node->samples = 1;
}

static void add_call(struct builder *b, const struct call_node *caller,
                     const struct call_node *callee, uint64_t count) {
    struct count_row row = {{caller - b->nodes, callee - b->nodes}, {count}};
    count_table_add(&b->calls, &row, 1);
}

static void add_branch(struct builder *b, const struct branch_count *branch) {
    struct call_node *from = node_at(b, branch->source), *to = node_at(b, branch->target);
    if (b->goes_by_samples) {
        mark_as_run(from);
        mark_as_run(to);
    } else {
        add_samples(from, branch->count);
        add_samples(to, branch->count);
    }
    // Tail calls count as calls. Returns do not, since they land inside a function.
    if (from && to && from != to && branch->target == to->symbol->address)
        add_call(b, from, to, branch->count);
}

static void add_direct_calls(struct builder *b, const struct call_node *caller,
                             const GArray *instructions, bool as_edges) {
    for (size_t i = 0; i < instructions->len; i++) {
        const struct instruction *call = &g_array_index(instructions, struct instruction, i);
        struct call_node *callee = instruction_is_direct(call) ? node_at(b, call->target) : NULL;
        if (!callee || callee == caller || call->target != callee->symbol->address)
            continue;
        // A conditional jump to another symbol leads to a part that the compiler split off as cold.
        callee->is_named_by_sampled |= call->kind != INSTRUCTION_CONDITIONAL;
        if (as_edges && callee->samples)
            add_call(b, caller, callee, MIN(caller->samples, callee->samples));
    }
}

static void find_main_callers(struct builder *b) {
    g_autoptr(GArray) rows = count_table_sorted(&b->calls);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        struct call_node *callee = &b->nodes[row->key[1]];
        callee->calls = saturating_add(callee->calls, row->value[0]);
        if (row->value[0] > callee->calls_from_main_caller) {
            callee->main_caller = &b->nodes[row->key[0]];
            callee->calls_from_main_caller = row->value[0];
        }
    }
}

fdotap_error *call_graph_build(const writer_job *job, const symbols *index, GArray **ret) {
    g_autoptr(decoder) code = NULL;
    TRY(decoder_open(job->binary, &code));
    size_t count;
    struct builder b = {.index = index,
                        .functions = symbols_functions(index, &count),
                        .goes_by_samples = job->recorded->timer_samples};
    GArray *nodes = g_array_set_size(g_array_new(false, true, sizeof(struct call_node)), count);
    b.nodes = (struct call_node *)nodes->data;
    for (size_t i = 0; i < count; i++)
        b.nodes[i].symbol = &b.functions[i];

    for (size_t i = 0; i < job->branches->len; i++)
        add_branch(&b, &g_array_index(job->branches, struct branch_count, i));
    for (size_t i = 0; i < job->ips->len; i++) {
        const struct ip_count *ip = &g_array_index(job->ips, struct ip_count, i);
        add_samples(node_at(&b, ip->address), ip->count);
    }
    g_autoptr(GArray) instructions = g_array_new(false, false, sizeof(struct instruction));
    uint64_t swept = 0;
    for (size_t i = 0; i < count; i++) {
        const struct symbol *symbol = &b.functions[i];
        if (!b.nodes[i].samples || symbol->address < swept)
            continue;
        g_array_set_size(instructions, 0);
        swept = decoder_sweep(code, symbol->address, symbol->address + symbol->size, instructions);
        add_direct_calls(&b, &b.nodes[i], instructions, job->branches->len == 0);
    }
    find_main_callers(&b);
    count_table_deinit(&b.calls);
    *ret = nodes;
    return NULL;
}
