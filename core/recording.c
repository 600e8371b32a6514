#include "core/recording.h"

#include "core/kernel_image.h"
#include "core/numbers.h"

#include <string.h>

static int compare_ids(const void *a, const void *b, void *unused) {
    return binary_id_compare(a, b);
}

static int compare_names(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

static void clear_binary(void *data) {
    struct recorded_binary *binary = data;
    count_table_deinit(&binary->branches);
    count_table_deinit(&binary->ips);
    count_table_deinit(&binary->accesses);
    heap_contexts_deinit(&binary->heap);
    stack_table_deinit(&binary->contexts);
    stack_table_deinit(&binary->stacks);
    g_array_unref(binary->segments);
    g_free(binary->path);
}

const struct recorded_binary *recorded_binary_ref(const struct recorded_binary *binary) {
    return g_atomic_rc_box_acquire((void *)binary);
}

void recorded_binary_unref(const struct recorded_binary *binary) {
    g_atomic_rc_box_release_full((void *)binary, clear_binary);
}

static struct recorded_binary *new_binary(const struct binary_id *id, const char *path) {
    struct recorded_binary *binary = g_atomic_rc_box_new0(struct recorded_binary);
    binary->id = *id;
    binary->path = g_strdup(path);
    binary->segments = g_array_new(false, false, sizeof(struct segment));
    return binary;
}

fdotap_recording *fdotap_recording_new(void) {
    fdotap_recording *recording = g_new0(fdotap_recording, 1);
    recording->binaries =
        g_tree_new_full(compare_ids, NULL, NULL, (GDestroyNotify)recorded_binary_unref);
    recording->counters = g_tree_new_full(compare_names, NULL, g_free, g_free);
    recording->labels = g_strdup("");
    recording->group = g_strdup("");
    return recording;
}

void fdotap_recording_free(fdotap_recording *recording) {
    if (!recording)
        return;
    g_tree_unref(recording->binaries);
    g_tree_unref(recording->counters);
    g_clear_pointer(&recording->labelled, g_tree_unref);
    g_free(recording->labels);
    g_free(recording->group);
    g_free(recording);
}

struct recorded_binary *recording_binary(fdotap_recording *recording, const struct binary_id *id,
                                         const char *path) {
    struct recorded_binary *binary = g_tree_lookup(recording->binaries, id);
    if (!binary) {
        binary = new_binary(id, path);
        g_tree_insert(recording->binaries, &binary->id, binary);
    }
    binary->id.size = MIN(binary->id.size, id->size); // The shorter form lacks perf's padding.
    if (strcmp(path, binary->path) < 0) {
        g_free(binary->path);
        binary->path = g_strdup(path);
    }
    return binary;
}

static int compare_segments(const GArray *left, const GArray *right) {
    int order = COMPARE(left->len, right->len);
    for (size_t i = 0; !order && i < left->len; i++) {
        const struct segment *a = &g_array_index(left, struct segment, i);
        const struct segment *b = &g_array_index(right, struct segment, i);
        order = COMPARE(a->offset, b->offset)             ?: COMPARE(a->address, b->address)
                ?: COMPARE(a->file_size, b->file_size)    ?: COMPARE(a->memory_size, b->memory_size)
                ?: COMPARE(a->flags, b->flags);
    }
    return order;
}

void recorded_binary_offer_segments(struct recorded_binary *binary, const GArray *segments) {
    if (compare_segments(segments, binary->segments) <= 0)
        return;
    g_array_set_size(binary->segments, 0);
    g_array_append_vals(binary->segments, segments->data, segments->len);
}

bool recorded_binary_has_counts(const struct recorded_binary *binary) {
    return binary->samples || binary->branches.size || binary->ips.size || binary->accesses.size ||
           heap_contexts_size(&binary->heap);
}

static int compare_by_samples(const void *left, const void *right) {
    const struct recorded_binary *a = *(void *const *)left, *b = *(void *const *)right;
    return COMPARE(b->sample_weight.cycles, a->sample_weight.cycles) ?: COMPARE(b->samples, a->samples) ?: binary_id_compare(&a->id, &b->id);
}

#define FOR_EACH_NODE(node, tree)                                                                  \
    for (GTreeNode * (node) = g_tree_node_first(tree); (node); (node) = g_tree_node_next(node))

GPtrArray *recording_binaries_by_samples(const fdotap_recording *recording) {
    GPtrArray *binaries = g_ptr_array_new();
    FOR_EACH_NODE(node, recording->binaries) {
        if (recorded_binary_has_counts(g_tree_node_value(node)))
            g_ptr_array_add(binaries, g_tree_node_value(node));
    }
    g_ptr_array_sort(binaries, compare_by_samples);
    return binaries;
}

static bool is_stored(const struct recorded_binary *binary) {
    return binary->is_executable || recorded_binary_has_counts(binary);
}

GPtrArray *recording_stored_binaries(const fdotap_recording *recording) {
    GPtrArray *binaries = g_ptr_array_new();
    FOR_EACH_NODE(node, recording->binaries) {
        if (is_stored(g_tree_node_value(node)))
            g_ptr_array_add(binaries, g_tree_node_value(node));
    }
    return binaries;
}

void recording_mark_command(fdotap_recording *recording, const struct binary_id *id) {
    struct recorded_binary *binary = g_tree_lookup(recording->binaries, id);
    if (binary)
        binary->is_command = true;
}

bool recorded_binary_is_kernel(const struct recorded_binary *binary) {
    return g_str_equal(binary->path, KERNEL_PATH);
}

const struct recorded_binary *recording_default_binary(const fdotap_recording *recording) {
    // A shell, make or env gets a stray sample or two, and is not what the user means.
    enum { WRAPPER_SHARE_DIVISOR = 20 };
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    const struct recorded_binary *busiest = NULL;
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        if (!busiest && binary->is_executable)
            busiest = binary;
        uint128 least = busiest ? busiest->sample_weight.cycles / WRAPPER_SHARE_DIVISOR : 0;
        if (binary->is_command && binary->sample_weight.cycles >= least)
            return binary;
    }
    for (size_t i = 0; i < binaries->len && (!busiest || recorded_binary_is_kernel(busiest)); i++)
        busiest = binaries->pdata[i];
    return busiest;
}

static struct table_weight plain_weight(const struct count_table *table, uint64_t counts,
                                        uint64_t unit) {
    return (struct table_weight){
        .unit = table->size ? unit : 0, .counts = counts, .cycles = (uint128)counts * unit};
}

void recording_weigh(fdotap_recording *recording, const struct sampling_rate *rate) {
    FOR_EACH_NODE(node, recording->binaries) {
        struct recorded_binary *binary = g_tree_node_value(node);
        if (rate->branch)
            binary->branch_weight =
                plain_weight(&binary->branches, count_table_total(&binary->branches), rate->branch);
        if (rate->access)
            binary->access_weight =
                plain_weight(&binary->accesses, count_table_total(&binary->accesses), rate->access);
        if (rate->sample) {
            binary->sample_weight = plain_weight(&binary->ips, binary->samples, rate->sample);
            binary->sample_squares = wide_mul(binary->sample_weight.cycles, rate->sample);
        }
        binary->contexts.unit = binary->branch_weight.unit;
        binary->stacks.unit = binary->sample_weight.unit;
        binary->timer_samples = rate->is_timer ? binary->samples : 0;
    }
}

void recording_prune_stacks(fdotap_recording *recording) {
    enum { PER_FLAT_ROW = 3, LEAST = 4096 };
    FOR_EACH_NODE(node, recording->binaries) {
        struct recorded_binary *binary = g_tree_node_value(node);
        size_t branches = binary->branches.size;
        stack_table_prune(&binary->contexts, MAX(PER_FLAT_ROW * branches, LEAST));
        stack_table_prune(&binary->stacks, MAX(PER_FLAT_ROW * binary->ips.size + branches, LEAST));
    }
}

static void add_totals(struct table_weight *sum, const struct table_weight *part) {
    sum->counts = wide_add(sum->counts, part->counts);
    sum->cycles = wide_add(sum->cycles, part->cycles);
}

struct recording_weights recording_weights(const fdotap_recording *recording) {
    struct recording_weights sum = {0};
    FOR_EACH_NODE(node, recording->binaries) {
        const struct recorded_binary *binary = g_tree_node_value(node);
        add_totals(&sum.branches, &binary->branch_weight);
        add_totals(&sum.samples, &binary->sample_weight);
        add_totals(&sum.accesses, &binary->access_weight);
    }
    return sum;
}

static void add_counter(fdotap_recording *recording, const char *name, uint64_t value,
                        uint64_t weight) {
    if (!value)
        return;
    uint64_t *counter = g_tree_lookup(recording->counters, name);
    if (!counter) {
        counter = g_new0(uint64_t, 1);
        g_tree_insert(recording->counters, g_strdup(name), counter);
    }
    if (g_str_has_suffix(name, COUNTER_MAXIMUM_SUFFIX))
        *counter = MAX(*counter, value);
    else
        add_weighted(counter, value, weight);
}

void recording_count(fdotap_recording *recording, const char *name, uint64_t value) {
    add_counter(recording, name, value, 1);
}

uint64_t recording_counter(const fdotap_recording *recording, const char *name) {
    const uint64_t *counter = g_tree_lookup(recording->counters, name);
    return counter ? *counter : 0;
}

static int compare_named_counts(const void *left, const void *right) {
    const struct named_count *a = left, *b = right;
    return COMPARE(b->count, a->count) ?: strcmp(a->name, b->name);
}

GArray *recording_counters_under(const fdotap_recording *recording, const char *prefix) {
    GArray *counts = g_array_new(false, false, sizeof(struct named_count));
    FOR_EACH_NODE(node, recording->counters) {
        const char *name = g_tree_node_key(node);
        if (!g_str_has_prefix(name, prefix))
            continue;
        struct named_count count = {name + strlen(prefix), *(uint64_t *)g_tree_node_value(node)};
        g_array_append_val(counts, count);
    }
    g_array_sort(counts, compare_named_counts);
    return counts;
}

const char *recording_mode_name(const fdotap_recording *recording) {
    switch (recording->modes) {
    case RECORDED_HARDWARE:
        return "hardware";
    case RECORDED_LOOKAHEAD:
        return "lookahead";
    case RECORDED_NOTHING:
    case RECORDED_TIMER:
        return "timer";
    default:
        return "mixed";
    }
}

// Adds all but the three tables and their weights.
static void add_properties(struct recorded_binary *into, const struct recorded_binary *from,
                           uint64_t weight) {
    if (recorded_binary_has_counts(from)) {
        bool is_first = !recorded_binary_has_counts(into);
        into->is_unchanged = from->is_unchanged && (is_first || into->is_unchanged);
        recorded_binary_offer_segments(into, from->segments);
    }
    into->is_executable |= from->is_executable;
    into->is_command |= from->is_command;
    into->is_newer |= from->is_newer;
    into->was_replaced |= from->was_replaced;
    add_weighted(&into->samples, from->samples, weight);
    add_weighted(&into->timer_samples, from->timer_samples, weight);
    heap_contexts_merge(&into->heap, &from->heap, weight);
}

static void merge_binary(struct recorded_binary *into, const struct recorded_binary *from,
                         uint64_t weight) {
    add_properties(into, from, weight);
    weighted_table_merge(&into->branches, &into->branch_weight, &from->branches,
                         &from->branch_weight, weight);
    weighted_table_merge(&into->ips, &into->sample_weight, &from->ips, &from->sample_weight,
                         weight);
    weighted_table_merge(&into->accesses, &into->access_weight, &from->accesses,
                         &from->access_weight, weight);
    stack_table_merge(&into->contexts, &from->contexts, weight);
    stack_table_merge(&into->stacks, &from->stacks, weight);
    uint128 squares = wide_mul(from->sample_squares, (uint128)weight * weight);
    into->sample_squares = wide_add(into->sample_squares, squares);
}

struct recorded_binary *recorded_binary_sum(const GPtrArray *parts) {
    const struct recorded_binary *first = parts->pdata[0];
    struct recorded_binary *sum = new_binary(&first->id, first->path);
    for (size_t i = 0; i < parts->len; i++)
        merge_binary(sum, parts->pdata[i], 1);
    return sum;
}

void recording_identify(fdotap_recording *recording, const char *path, const struct binary_id *id) {
    g_assert(id->kind != BINARY_ID_NAME);
    struct binary_id name = binary_id_of_name(path);
    const struct recorded_binary *unread = g_tree_lookup(recording->binaries, &name);
    if (!unread)
        return;
    merge_binary(recording_binary(recording, id, path), unread, 1);
    g_tree_remove(recording->binaries, &name);
}

static void add_run(fdotap_recording *into, const fdotap_recording *from, uint64_t weight) {
    into->modes |= from->modes;
    FOR_EACH_NODE(node, from->counters) {
        add_counter(into, g_tree_node_key(node), *(uint64_t *)g_tree_node_value(node), weight);
    }
}

void recording_merge_part(fdotap_recording *into, const fdotap_recording *from, uint64_t weight) {
    add_run(into, from, weight);
    FOR_EACH_NODE(node, from->binaries) {
        const struct recorded_binary *binary = g_tree_node_value(node);
        if (is_stored(binary))
            merge_binary(recording_binary(into, &binary->id, binary->path), binary, weight);
    }
}

static uint64_t pooled_unit(struct table_weight a, const struct table_weight *b) {
    add_totals(&a, b);
    return a.counts ? mean_cycles(a.cycles, a.counts) : 1;
}

void recording_append_part(fdotap_recording *run, const fdotap_recording *later) {
    if ((run->modes | later->modes) & RECORDED_LOOKAHEAD) { // Each trace has its own weight.
        recording_merge_part(run, later, 1);
        recording_prune_stacks(run);
        return;
    }
    struct recording_weights before = recording_weights(run), after = recording_weights(later);
    add_run(run, later, 1);
    FOR_EACH_NODE(node, later->binaries) {
        const struct recorded_binary *from = g_tree_node_value(node);
        if (!is_stored(from))
            continue;
        struct recorded_binary *into = recording_binary(run, &from->id, from->path);
        add_properties(into, from, 1);
        count_table_merge(&into->branches, &from->branches, 1);
        count_table_merge(&into->ips, &from->ips, 1);
        count_table_merge(&into->accesses, &from->accesses, 1);
        stack_table_append(&into->contexts, &from->contexts);
        stack_table_append(&into->stacks, &from->stacks);
    }
    struct sampling_rate rate = {
        .sample = pooled_unit(before.samples, &after.samples),
        .branch = pooled_unit(before.branches, &after.branches),
        .access = pooled_unit(before.accesses, &after.accesses),
        .is_timer = run->modes == RECORDED_TIMER,
    };
    recording_weigh(run, &rate);
    recording_prune_stacks(run);
}

#define MOVE(to, from) ((to) = (from), (from) = (typeof(from)){0})

fdotap_recording *recording_take_counts(fdotap_recording *recording) {
    fdotap_recording *taken = fdotap_recording_new();
    GTree *no_counters = taken->counters;
    taken->counters = recording->counters;
    recording->counters = no_counters;
    MOVE(taken->modes, recording->modes);
    FOR_EACH_NODE(node, recording->binaries) {
        struct recorded_binary *from = g_tree_node_value(node);
        if (!is_stored(from))
            continue;
        struct recorded_binary *to = recording_binary(taken, &from->id, from->path);
        to->is_executable = from->is_executable;
        if (!recorded_binary_has_counts(from))
            continue;
        recorded_binary_offer_segments(to, from->segments);
        MOVE(to->samples, from->samples);
        MOVE(to->branches, from->branches);
        MOVE(to->ips, from->ips);
        MOVE(to->accesses, from->accesses);
        MOVE(to->heap, from->heap);
        MOVE(to->contexts, from->contexts);
        MOVE(to->stacks, from->stacks);
        MOVE(to->branch_weight, from->branch_weight);
        MOVE(to->sample_weight, from->sample_weight);
        MOVE(to->sample_squares, from->sample_squares);
    }
    return taken;
}
