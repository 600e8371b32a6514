#include "writer/sample/probes/context_tree.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "writer/sample/context_names.h"
#include "writer/sample/probes/probed_code.h"

static void context_free(void *pointer) {
    struct probe_context *context = pointer;
    probe_context_array_free(context->callees);
    g_free(context);
}

static struct probe_context *context_new(context_tree *tree,
                                         const struct probe_function *function) {
    struct probe_context *context = g_new(struct probe_context, 1);
    *context = (struct probe_context){.function = function, .callees = probe_context_array_new()};
    g_ptr_array_add(tree->contexts, context);
    return context;
}

context_tree *context_tree_new(void) {
    context_tree *tree = g_new(context_tree, 1);
    tree->contexts = g_ptr_array_new_with_free_func(context_free);
    tree->store = sample_profile_new((struct sample_encoding){0});
    tree->root = context_new(tree, NULL);
    return tree;
}

void context_tree_free(context_tree *tree) {
    g_ptr_array_unref(tree->contexts);
    sample_profile_free(tree->store);
    g_free(tree);
}

// The pre-inliner's choices depend on the order of callees, so this sorts as LLVM's hash does.
static unsigned __int128 key_of(uint32_t call_index, const struct probe_function *function) {
    uint64_t hash = function->guid + 33 * (uint64_t)call_index;
    return (unsigned __int128)hash << 32 | call_index;
}

static size_t rank_of(const struct probe_context *caller, unsigned __int128 key) {
    return COUNT_BELOW(caller->callees->items, caller->callees->count, ->key, key);
}

struct probe_context *context_find(const struct probe_context *caller, uint32_t call_index,
                                   const struct probe_function *function) {
    const probe_context_array *callees = caller->callees;
    struct probe_context **found =
        FIND_SORTED(callees->items, callees->count, ->key, key_of(call_index, function));
    return found ? *found : NULL;
}

static void attach(struct probe_context *context, struct probe_context *caller,
                   uint32_t call_index) {
    context->caller = caller;
    context->call_index = call_index;
    context->key = key_of(call_index, context->function);
    g_array_insert_val(&caller->callees->raw, rank_of(caller, context->key), context);
}

struct probe_context *context_add(context_tree *tree, struct probe_context *caller,
                                  uint32_t call_index, const struct probe_function *function) {
    struct probe_context *context = context_find(caller, call_index, function);
    if (!context) {
        context = context_new(tree, function);
        attach(context, caller, call_index);
    }
    return context;
}

struct call {
    struct probe_context *caller;
    uint32_t index;
};

static bool repeats(const struct call *calls, size_t length) {
    for (size_t i = 0; i < length; i++) {
        const struct call *inner = &calls[i], *outer = &calls[i + length];
        if (inner->caller->function != outer->caller->function || inner->index != outer->index)
            return false;
    }
    return true;
}

struct probe_context *context_enter(context_tree *tree, struct probe_context *caller,
                                    uint32_t call_index, const struct probe_function *function) {
    struct probe_context *known = context_find(caller, call_index, function);
    if (known)
        return known;
    struct call calls[SAMPLE_MAX_DEPTH]; // Innermost first.
    size_t depth = 0;
    for (struct call call = {caller, call_index}; call.caller->function;) {
        if (depth == SAMPLE_MAX_DEPTH)
            return context_add(tree, tree->root, 0, function);
        calls[depth++] = call;
        call = (struct call){call.caller->caller, call.caller->call_index};
    }
    for (size_t length = 1; 2 * length <= depth; length++)
        if (repeats(calls, length))
            return context_add(tree, calls[length].caller, call_index, function);
    return context_add(tree, caller, call_index, function);
}

struct sample_node *context_counts(context_tree *tree, struct probe_context *context) {
    if (!context->counts)
        context->counts = sample_node_add_child(&tree->store->top, 0, context->function->name);
    return context->counts;
}

uint64_t context_call_count(const struct probe_context *context) {
    const struct sample_node *own = context->counts;
    uint64_t entries = own->head;
    if (!entries && own->record_count)
        entries = own->records[0].count;
    const struct sample_call *call = sample_node_find_call(
        context->caller->counts, sample_place(context->call_index, 0), context->function->name);
    return MAX(entries ?: own->total > 0, call ? call->count : 0);
}

static void move_below(struct probe_context *caller, uint32_t call_index,
                       struct probe_context *context) {
    struct probe_context *twin = context_find(caller, call_index, context->function);
    if (!twin) {
        attach(context, caller, call_index);
        return;
    }
    if (twin->counts && context->counts) {
        sample_node_add_counts(twin->counts, context->counts);
    } else if (context->counts) {
        twin->counts = context->counts;
        context->heir = twin;
    }
    context->counts = NULL;
    for (guint i = 0; i < context->callees->count; i++)
        move_below(twin, context->callees->items[i]->call_index, context->callees->items[i]);
}

void context_promote(context_tree *tree, struct probe_context *context) {
    g_array_remove_index(&context->caller->callees->raw, rank_of(context->caller, context->key));
    move_below(tree->root, 0, context);
}

static void append_callees(probe_context_array *list, const struct probe_context *context) {
    g_array_append_vals(&list->raw, context->callees->items, context->callees->count);
}

probe_context_array *context_tree_list(const context_tree *tree) {
    probe_context_array *list = probe_context_array_new();
    append_callees(list, tree->root);
    for (guint i = 0; i < list->count; i++)
        append_callees(list, list->items[i]);
    return list;
}

static struct sample_node *write_node(sample_profile *profile, struct sample_node *parent,
                                      uint32_t call_index, const struct probe_context *context) {
    struct sample_node *node = probe_node_add(profile, parent, call_index, context->function);
    sample_node_add_counts(node, context->counts);
    node->attributes = context->counts->attributes;
    for (uint32_t i = 0; i < node->call_count; i++)
        node->calls[i].target =
            g_string_chunk_insert_const(profile->strings, node->calls[i].target);
    return node;
}

static void write_nested(sample_profile *profile, struct sample_node *node,
                         const struct probe_context *context) {
    for (guint i = 0; i < context->callees->count; i++) {
        const struct probe_context *callee = context->callees->items[i];
        if (!callee->counts)
            continue;
        struct sample_node *child = write_node(profile, node, callee->call_index, callee);
        write_nested(profile, child, callee);
        if (context->function) {
            child->head = 0;
            sample_node_remove_call(node, child->place, child->name);
            node->total = saturating_add(node->total, child->total);
        }
    }
}

void context_tree_write_nested(const context_tree *tree, sample_profile *profile) {
    write_nested(profile, &profile->top, tree->root);
    sample_node_normalize(&profile->top, RECORDS_ADD);
}

// `name` holds the frames of the context's callers.
static void write_whole(sample_profile *profile, const struct probe_context *context,
                        GString *name) {
    size_t length = name->len;
    if (context->counts) {
        struct sample_node *node = write_node(profile, &profile->top, 0, context);
        g_string_append(name, context->function->name);
        node->name = sample_profile_string(profile, name->str, name->len);
    }
    for (guint i = 0; i < context->callees->count; i++) {
        const struct probe_context *callee = context->callees->items[i];
        g_string_truncate(name, length);
        if (context->function)
            context_name_add_caller(name, (struct context_frame){
                                              .name = context->function->name,
                                              .place = sample_place(callee->call_index, 0),
                                          });
        write_whole(profile, callee, name);
    }
}

void context_tree_write_whole(const context_tree *tree, sample_profile *profile) {
    g_autoptr(GString) name = g_string_new(NULL);
    write_whole(profile, tree->root, name);
    sample_node_normalize(&profile->top, RECORDS_ADD);
}
