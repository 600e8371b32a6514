#include "writer/sample/probes/body_sizes.h"

#include "core/numbers.h"
#include "core/sorted.h"

struct measured_scope {
    const struct inline_scope *scope;
    const struct probe_function *function; // NULL for code without probes.
    uint64_t size;
};

struct inlined_call {
    uint64_t site;
    const struct probe_function *callee;
};
DEFINE_ARRAY(inlined_call_array, struct inlined_call);

static uint64_t site_of(const pseudo_probes *table, const struct probe_function *caller,
                        uint32_t call_index) {
    return (uint64_t)(caller - table->functions->items) << 32 | call_index;
}

static int compare_sites(const void *left, const void *right) {
    const struct inlined_call *a = left, *b = right;
    return COMPARE(a->site, b->site);
}

static inlined_call_array *list_inlined_calls(const pseudo_probes *table) {
    inlined_call_array *calls = inlined_call_array_new();
    const struct probe_body *bodies = table->bodies->items;
    for (guint i = 0; i < table->bodies->count; i++) {
        if (bodies[i].caller == PROBE_NO_BODY)
            continue;
        uint64_t site = site_of(table, bodies[bodies[i].caller].function, bodies[i].call_index);
        inlined_call_array_append(calls, (struct inlined_call){site, bodies[i].function});
    }
    g_array_sort(&calls->raw, compare_sites);
    return calls;
}

// Without a mangled name, the probe of its call tells which function was inlined. An indirect call
// may have had several.
static const struct probe_function *inlined_function(const pseudo_probes *table,
                                                     const inlined_call_array *calls,
                                                     const struct probe_function *caller,
                                                     const struct inline_scope *scope) {
    const struct probe_function *found = NULL;
    if (caller && !scope->linkage_name) {
        uint32_t call_index = probe_index_in_discriminator(scope->call.discriminator);
        uint64_t site = site_of(table, caller, call_index);
        for (size_t i = COUNT_BELOW(calls->items, calls->count, .site, site);
             i < calls->count && calls->items[i].site == site; i++) {
            found = calls->items[i].callee;
            if (strstr(found->name, scope->name))
                break;
        }
    }
    const char *name = inline_scope_name(scope);
    return found ?: pseudo_probes_function(table, llvm_name_hash(name, strlen(name)));
}

static void add_scope(context_tree *sizes, const struct measured_scope *all,
                      const struct measured_scope *measured) {
    struct probe_context *node = sizes->root;
    uint32_t call_index = 0;
    for (const struct inline_scope *s = measured->scope; s; s = s->caller) {
        if (!all[s->index].function)
            return;
        node = context_add(sizes, node, call_index, all[s->index].function);
        call_index = probe_index_in_discriminator(s->call.discriminator);
    }
    context_counts(sizes, node)->total += measured->size;
}

static void add_scopes(context_tree *sizes, const probed_code *probed) {
    const executed_code *code = probed->code;
    g_autofree struct measured_scope *all =
        g_new0(struct measured_scope, code->stacks->scope_count);
    for (size_t i = 0; i < code->stacks->count; i++) {
        const struct inline_scope *scope = code->stacks->locations[i].scope;
        if (scope)
            all[scope->index].size += instruction_at(code, i)->length;
        for (; scope && !all[scope->index].scope; scope = scope->caller) {
            all[scope->index].scope = scope;
            if (!scope->caller && probed->entries[i] != NO_INSTRUCTION)
                all[scope->index].function = probed_code_function(probed, probed->entries[i]);
        }
    }
    g_autoptr(inlined_call_array) calls = list_inlined_calls(probed->table);
    for (size_t i = 0; i < code->stacks->scope_count; i++) {
        const struct inline_scope *scope = all[i].scope;
        if (scope && scope->caller)
            all[i].function =
                inlined_function(probed->table, calls, all[scope->caller->index].function, scope);
        if (all[i].size)
            add_scope(sizes, all, &all[i]);
    }
}

static void add_functions_without_scopes(context_tree *sizes, const probed_code *probed) {
    const executed_code *code = probed->code;
    struct sample_node *size = NULL;
    for (size_t i = 0; i < code->stacks->count; i++) {
        if (code->stacks->locations[i].scope || probed->entries[i] == NO_INSTRUCTION)
            continue;
        if (probed->entries[i] == i) {
            const struct probe_function *function = probed_code_function(probed, i);
            size = function ? context_counts(sizes, context_add(sizes, sizes->root, 0, function))
                            : NULL;
        }
        if (size)
            size->total += instruction_at(code, i)->length;
    }
}

// Nothing but its probes may be left of an inlined body. Its size is then known to be 0.
static void add_bodies(context_tree *sizes, const probe_body_array *bodies) {
    for (guint i = 0; i < bodies->count; i++) {
        if (!bodies->items[i].probe_count)
            continue;
        struct probe_context *node = sizes->root;
        uint32_t call_index = 0;
        for (uint32_t k = i; k != PROBE_NO_BODY; k = bodies->items[k].caller) {
            node = context_add(sizes, node, call_index, bodies->items[k].function);
            call_index = bodies->items[k].call_index;
        }
        context_counts(sizes, node);
    }
}

context_tree *body_sizes_measure(const probed_code *probed) {
    context_tree *sizes = context_tree_new();
    add_scopes(sizes, probed);
    add_functions_without_scopes(sizes, probed);
    add_bodies(sizes, probed->table->bodies);
    return sizes;
}

uint64_t body_size_in_context(const context_tree *sizes, const struct probe_context *context) {
    const struct probe_context *node = sizes->root;
    const struct sample_node *best = NULL;
    for (uint32_t call_index = 0; context->function; context = context->caller) {
        const struct probe_context *longer = context_find(node, call_index, context->function);
        if (!longer)
            break;
        node = longer;
        best = node->counts ?: best;
        call_index = context->call_index;
    }
    // The function exists only inlined into other callers. Any of those copies will do.
    while (!best && node->function && node->callees->count) {
        node = node->callees->items[0];
        best = node->counts;
    }
    return best ? best->total : 0;
}
