// The rules and their numbers are those of llvm-profgen, to which Clang is tuned.
#include "writer/sample/probes/preinliner.h"

#include "core/numbers.h"
#include "writer/sample/probes/body_sizes.h"
#include "writer/sample/probes/call_order.h"
#include "writer/sample/probes/visibility.h"

enum {
    // A function may grow by this factor, but to no less and no more than so many bytes.
    GROWTH = 12,
    MIN_BUDGET = 100,
    MAX_BUDGET = 50000,
    HOTTEST_CALLEE_SIZE = 150000, // The limit falls to 0 from the hottest calls to cold ones.
    INLINED_BEFORE_FACTOR = 100,  // The compiler knew more when it made that choice.
    HOTTEST_CUTOFF = 1,           // Of the summary: the counts that make up a tenth of all.
};

struct preinliner {
    const context_tree *sizes;
    const visibility *files;
    uint64_t cold, hottest;
};

struct candidate {
    struct probe_context *context;
    uint64_t calls, size;
};

static void find_thresholds(struct preinliner *preinliner, const probe_context_array *contexts) {
    g_autoptr(sample_profile) sums = sample_profile_new((struct sample_encoding){0});
    g_autoptr(GHashTable) by_function = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < contexts->count; i++) {
        const struct probe_context *context = contexts->items[i];
        if (!context->counts)
            continue;
        struct sample_node *sum = g_hash_table_lookup(by_function, context->function);
        if (!sum) {
            sum = sample_node_add_child(&sums->top, 0, context->function->name);
            g_hash_table_insert(by_function, (void *)context->function, sum);
        }
        sample_node_add_counts(sum, context->counts);
    }
    struct count_summary summary = sample_profile_summarize(sums).records;
    preinliner->cold = summary.cutoffs[SUMMARY_CUTOFFS - 1].min_count;
    preinliner->hottest = summary.cutoffs[HOTTEST_CUTOFF].min_count;
}

// The best comes first. A callee of which no code is left costs nothing.
static int compare_candidates(const void *left, const void *right, void *unused) {
    const struct candidate *a = left, *b = right;
    int order = COMPARE(a->size > 0, b->size > 0) ?: COMPARE(b->calls, a->calls);
    order = order ?: COMPARE(a->size, b->size);
    return order ?: COMPARE(b->context->function->guid, a->context->function->guid);
}

static void add_candidates(const struct preinliner *preinliner, GSequence *queue,
                           const struct probe_context *caller) {
    for (guint i = 0; i < caller->callees->count; i++) {
        struct probe_context *callee = caller->callees->items[i];
        if (!callee->counts)
            continue;
        struct candidate *candidate = g_new(struct candidate, 1);
        *candidate = (struct candidate){
            .context = callee,
            .calls = context_call_count(callee),
            .size = body_size_in_context(preinliner->sizes, callee),
        };
        g_sequence_insert_sorted(queue, candidate, compare_candidates, NULL);
    }
}

static uint64_t size_limit(const struct preinliner *preinliner, const struct candidate *candidate) {
    if (candidate->calls <= preinliner->cold)
        return 0;
    double heat = 1;
    if (candidate->calls < preinliner->hottest)
        heat = (double)(candidate->calls - preinliner->cold) /
               (double)(preinliner->hottest - preinliner->cold);
    uint64_t limit = (uint64_t)(HOTTEST_CALLEE_SIZE * heat) + 1;
    bool was_inlined = candidate->context->counts->attributes & ATTRIBUTE_WAS_INLINED;
    return was_inlined ? limit * INLINED_BEFORE_FACTOR : limit;
}

static void inline_into(const struct preinliner *preinliner, const struct probe_context *function) {
    uint64_t size = body_size_in_context(preinliner->sizes, function);
    uint64_t budget = CLAMP(size * GROWTH, MIN_BUDGET, MAX_BUDGET);
    g_autoptr(GSequence) queue = g_sequence_new(g_free);
    add_candidates(preinliner, queue, function);
    while (size < budget && !g_sequence_is_empty(queue)) {
        GSequenceIter *first = g_sequence_get_begin_iter(queue);
        struct candidate best = *(struct candidate *)g_sequence_get(first);
        g_sequence_remove(first);
        if (best.size > size_limit(preinliner, &best) ||
            !visibility_allows(preinliner->files, function->function, best.context->function))
            continue;
        best.context->counts->attributes |= ATTRIBUTE_SHOULD_BE_INLINED;
        size += best.size;
        add_candidates(preinliner, queue, best.context);
    }
}

static void promote_unless_inlined(context_tree *tree, const probe_context_array *contexts) {
    for (guint i = 0; contexts && i < contexts->count; i++) {
        struct probe_context *context = contexts->items[i];
        while (context->heir)
            context = context->heir;
        if (context->counts && context->caller != tree->root &&
            !(context->counts->attributes & ATTRIBUTE_SHOULD_BE_INLINED))
            context_promote(tree, context);
    }
}

// From each function to its contexts that have counts.
static GHashTable *group_by_function(const probe_context_array *contexts) {
    GHashTable *groups =
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)probe_context_array_free);
    for (guint i = 0; i < contexts->count; i++) {
        struct probe_context *context = contexts->items[i];
        if (!context->counts)
            continue;
        if (!g_hash_table_contains(groups, context->function))
            g_hash_table_insert(groups, (void *)context->function, probe_context_array_new());
        probe_context_array_append(g_hash_table_lookup(groups, context->function), context);
    }
    return groups;
}

void preinline(context_tree *tree, const probed_code *probed, bool assumes_lto) {
    g_autoptr(visibility) files = assumes_lto ? NULL : visibility_new(probed);
    g_autoptr(context_tree) sizes = body_sizes_measure(probed);
    g_autoptr(probe_context_array) contexts = context_tree_list(tree);
    struct preinliner preinliner = {.sizes = sizes, .files = files};
    find_thresholds(&preinliner, contexts);
    g_autoptr(GHashTable) groups = group_by_function(contexts);
    g_autoptr(GPtrArray) order = functions_callers_first(contexts, preinliner.cold);
    for (guint i = 0; i < order->len; i++) {
        promote_unless_inlined(tree, g_hash_table_lookup(groups, order->pdata[i]));
        const struct probe_context *function = context_find(tree->root, 0, order->pdata[i]);
        if (function && function->counts)
            inline_into(&preinliner, function);
    }
}
