#include "core/heap_contexts.h"

#include "core/bytes.h"
#include "core/numbers.h"

#include <xxhash.h>

// A weight makes each observation stand for more, and adds none.
static uint64_t factor_of(enum heap_field field, uint64_t weight) {
    switch (field) {
    case HEAP_SAMPLES:
    case HEAP_WATCHED:
    case HEAP_SIGHTINGS:
        return 1;
    case HEAP_BLIND_SPOT: // A product of two weighted figures.
        return saturating_mul(weight, weight);
    default:
        return weight;
    }
}

void heap_figures_merge(struct heap_figures *into, const struct heap_figures *from,
                        uint64_t weight) {
    bool is_first = !into->of[HEAP_SAMPLES];
    for (size_t i = 0; i < HEAP_MIN_SIZE; i++)
        add_weighted(&into->of[i], from->of[i], factor_of(i, weight));
    for (size_t i = HEAP_MIN_SIZE; i < HEAP_MAX_SIZE; i++)
        into->of[i] = is_first ? from->of[i] : MIN(into->of[i], from->of[i]);
    for (size_t i = HEAP_MAX_SIZE; i < HEAP_FIELDS; i++)
        into->of[i] = MAX(into->of[i], from->of[i]);
}

static unsigned hash_stack(const void *key) {
    const struct heap_context *context = key;
    return XXH3_64bits(context->stack, context->depth * sizeof *context->stack);
}

static int compare_stacks(const struct heap_context *a, const struct heap_context *b) {
    for (size_t i = 0; i < MIN(a->depth, b->depth); i++)
        if (a->stack[i] != b->stack[i])
            return COMPARE(a->stack[i], b->stack[i]);
    return COMPARE(a->depth, b->depth);
}

static gboolean same_stack(const void *a, const void *b) {
    return compare_stacks(a, b) == 0;
}

void heap_contexts_deinit(struct heap_contexts *contexts) {
    g_clear_pointer(&contexts->by_stack, g_hash_table_unref);
}

size_t heap_contexts_size(const struct heap_contexts *contexts) {
    return contexts->by_stack ? g_hash_table_size(contexts->by_stack) : 0;
}

bool heap_contexts_hold(const struct heap_contexts *contexts, const struct heap_context *context) {
    return contexts->by_stack && g_hash_table_contains(contexts->by_stack, context);
}

void heap_contexts_add(struct heap_contexts *contexts, const struct heap_context *context,
                       uint64_t weight) {
    if (!contexts->by_stack)
        contexts->by_stack = g_hash_table_new_full(hash_stack, same_stack, g_free, NULL);
    struct heap_context *kept = g_hash_table_lookup(contexts->by_stack, context);
    if (!kept) {
        size_t stack_size = context->depth * sizeof *context->stack;
        kept = g_malloc0(sizeof *kept + stack_size);
        kept->depth = context->depth;
        kept->stack = memcpy(kept + 1, context->stack, stack_size);
        g_hash_table_add(contexts->by_stack, kept);
    }
    heap_figures_merge(&kept->figures, &context->figures, weight);
}

static GPtrArray *list_contexts(const struct heap_contexts *contexts) {
    GPtrArray *list = g_ptr_array_sized_new(heap_contexts_size(contexts));
    if (contexts->by_stack) {
        GHashTableIter iter;
        g_hash_table_iter_init(&iter, contexts->by_stack);
        for (void *context; g_hash_table_iter_next(&iter, &context, NULL);)
            g_ptr_array_add(list, context);
    }
    return list;
}

void heap_contexts_merge(struct heap_contexts *into, const struct heap_contexts *from,
                         uint64_t weight) {
    g_autoptr(GPtrArray) list = list_contexts(from);
    for (size_t i = 0; i < list->len; i++)
        heap_contexts_add(into, list->pdata[i], weight);
}

static int compare_listed(const void *a, const void *b) {
    return compare_stacks(*(void *const *)a, *(void *const *)b);
}

GPtrArray *heap_contexts_sorted(const struct heap_contexts *contexts) {
    GPtrArray *list = list_contexts(contexts);
    g_ptr_array_sort(list, compare_listed);
    return list;
}

void heap_contexts_encode(const struct heap_contexts *contexts, GString *out) {
    g_autoptr(GPtrArray) list = heap_contexts_sorted(contexts);
    put_uleb(out, HEAP_FIELDS);
    put_uleb(out, list->len);
    for (size_t i = 0; i < list->len; i++) {
        const struct heap_context *context = list->pdata[i];
        put_uleb(out, context->depth);
        for (size_t frame = 0; frame < context->depth; frame++)
            put_uleb(out, context->stack[frame]);
        for (size_t field = 0; field < HEAP_FIELDS; field++)
            put_uleb(out, context->figures.of[field]);
    }
}

void heap_contexts_decode(struct heap_contexts *contexts, struct cursor *c) {
    uint64_t fields = cursor_uleb(c), count = cursor_uleb(c);
    c->failed |= fields < HEAP_FIELDS;
    cursor_expect(c, count, fields);
    for (uint64_t i = 0; i < count && !c->failed; i++) {
        uint64_t stack[HEAP_MAX_DEPTH];
        struct heap_context context = {.depth = cursor_uleb(c), .stack = stack};
        c->failed |= context.depth == 0 || context.depth > HEAP_MAX_DEPTH;
        for (size_t frame = 0; frame < context.depth && !c->failed; frame++)
            stack[frame] = cursor_uleb(c);
        for (uint64_t field = 0; field < fields && !c->failed; field++) {
            uint64_t value = cursor_uleb(c);
            if (field < HEAP_FIELDS) // A newer writer may add fields.
                context.figures.of[field] = value;
        }
        c->failed |= !context.figures.of[HEAP_SAMPLES];
        if (!c->failed)
            heap_contexts_add(contexts, &context, 1);
    }
}
