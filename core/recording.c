#include "core/recording.h"

#include "core/numbers.h"

#include <string.h>

static int compare_ids(const void *a, const void *b, void *unused) {
    return binary_id_compare(a, b);
}

static int compare_names(const void *a, const void *b, void *unused) {
    return strcmp(a, b);
}

static void free_binary(void *data) {
    struct recorded_binary *binary = data;
    count_table_deinit(&binary->branches);
    count_table_deinit(&binary->ips);
    count_table_deinit(&binary->accesses);
    heap_contexts_deinit(&binary->heap);
    g_array_unref(binary->segments);
    g_free(binary->path);
    g_free(binary);
}

fdotap_recording *fdotap_recording_new(void) {
    fdotap_recording *recording = g_new0(fdotap_recording, 1);
    recording->binaries = g_tree_new_full(compare_ids, NULL, NULL, free_binary);
    recording->counters = g_tree_new_full(compare_names, NULL, g_free, g_free);
    return recording;
}

void fdotap_recording_free(fdotap_recording *recording) {
    if (!recording)
        return;
    g_tree_unref(recording->binaries);
    g_tree_unref(recording->counters);
    g_free(recording);
}

struct recorded_binary *recording_binary(fdotap_recording *recording, const struct binary_id *id,
                                         const char *path) {
    struct recorded_binary *binary = g_tree_lookup(recording->binaries, id);
    if (!binary) {
        binary = g_new0(struct recorded_binary, 1);
        binary->id = *id;
        binary->segments = g_array_new(false, false, sizeof(struct segment));
        g_tree_insert(recording->binaries, &binary->id, binary);
    }
    binary->id.size = MIN(binary->id.size, id->size); // The shorter form lacks perf's padding.
    if (!binary->path || strcmp(path, binary->path) < 0) {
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
    return COMPARE(b->samples, a->samples) ?: binary_id_compare(&a->id, &b->id);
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

uint64_t fdotap_recording_samples(const fdotap_recording *recording) {
    return recording_counter(recording, COUNTER_SAMPLES);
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
    case 0:
    case RECORDED_TIMER:
        return "timer";
    default:
        return "mixed";
    }
}

static void merge_binary(fdotap_recording *recording, const struct recorded_binary *from,
                         uint64_t weight) {
    struct recorded_binary *into = recording_binary(recording, &from->id, from->path);
    into->is_executable |= from->is_executable;
    recorded_binary_offer_segments(into, from->segments);
    add_weighted(&into->samples, from->samples, weight);
    count_table_merge(&into->branches, &from->branches, weight);
    count_table_merge(&into->ips, &from->ips, weight);
    count_table_merge(&into->accesses, &from->accesses, weight);
    heap_contexts_merge(&into->heap, &from->heap, weight);
}

fdotap_error *fdotap_recording_merge(fdotap_recording *into, const fdotap_recording *from,
                                     uint64_t weight) {
    if (weight == 0)
        return error_new(FDOTAP_ERR_USAGE, "a weight must be 1 or more");
    if (into == from)
        return error_new(FDOTAP_ERR_USAGE, "cannot merge a recording into itself");
    into->modes |= from->modes;
    FOR_EACH_NODE(node, from->counters) {
        add_counter(into, g_tree_node_key(node), *(uint64_t *)g_tree_node_value(node), weight);
    }
    FOR_EACH_NODE(node, from->binaries) {
        if (recorded_binary_has_counts(g_tree_node_value(node)))
            merge_binary(into, g_tree_node_value(node), weight);
    }
    return NULL;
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
        if (!recorded_binary_has_counts(from))
            continue;
        struct recorded_binary *to = recording_binary(taken, &from->id, from->path);
        to->is_executable = from->is_executable;
        recorded_binary_offer_segments(to, from->segments);
        MOVE(to->samples, from->samples);
        MOVE(to->branches, from->branches);
        MOVE(to->ips, from->ips);
        MOVE(to->accesses, from->accesses);
        MOVE(to->heap, from->heap);
    }
    return taken;
}
