#include "collector/aggregate/aggregator.h"

#include "collector/aggregate/branch_stacks.h"
#include "collector/aggregate/call_stacks.h"
#include "collector/aggregate/data_accesses.h"
#include "collector/aggregate/live_blocks.h"
#include "collector/aggregate/process_table.h"
#include "collector/aggregate/rate_meter.h"
#include "core/kernel_image.h"

#include <xxhash.h>

// The counters that nearly every sample touches are kept here, out of the recording's tree.
enum tally { SAMPLES, BRANCH_ENTRIES, DATA_SAMPLES, KERNEL, UNATTRIBUTED, DROPPED, TALLIES };
static const char *const tally_names[TALLIES] = {
    COUNTER_SAMPLES,        COUNTER_BRANCH_ENTRIES, COUNTER_DATA_SAMPLES,
    COUNTER_KERNEL_SAMPLES, COUNTER_UNATTRIBUTED,   COUNTER_DROPPED_ENTRIES,
};

struct aggregator {
    struct event_sink sink;
    struct aggregator_options options;
    fdotap_recording *recording; // aggregator_take moves its counts, and keeps the binaries in use.
    mapped_files *files;
    process_table *spaces;
    branch_stacks *stacks;
    struct call_stacks callers;
    struct mapped_code kernel; // Size 0 while its place is unknown.
    live_blocks *blocks;
    data_accesses *accesses;
    uint64_t tallies[TALLIES];
    struct count_batch ips;
    struct rate_meter rates;
    const char *event_name; // Of the latest run of samples, and that run's length.
    uint64_t event_samples;
};

static void end_event_run(aggregator *counts) {
    if (counts->event_name) {
        g_autofree char *name = g_strconcat(COUNTER_EVENT_PREFIX, counts->event_name, NULL);
        recording_count(counts->recording, name, counts->event_samples);
    }
    counts->event_samples = 0;
}

// As good as a coin, yet the same for the same input.
static bool falls_in_second_half(const aggregator *counts, const struct event *event) {
    return XXH3_64bits_withSeed(&event->time, sizeof event->time, counts->tallies[SAMPLES]) & 1;
}

// `cycles` is 0 for a sample that gets its weight later.
static void add_sample(aggregator *counts, struct location place, const struct sample_event *sample,
                       uint64_t cycles, bool is_second_half) {
    struct recorded_binary *binary = place.binary;
    binary->samples++;
    if (!sample->mode)
        return;
    uint64_t value = MAX(cycles, 1);
    *count_batch_next(&counts->ips, &binary->ips) =
        (struct count_row){.key = {place.offset}, .value = {value, is_second_half ? value : 0}};
    table_weight_add(&binary->sample_weight, 1, value);
    binary->sample_squares += (uint128)value * value;
}

// The kernel is a binary of the recording only where there are branches to make its profile from.
static void count_kernel_ip(aggregator *counts, const struct sample_event *sample, uint64_t cycles,
                            bool is_second_half) {
    const struct mapped_code *kernel = &counts->kernel;
    uint64_t distance = sample->ip - kernel->start;
    struct location place = {.binary = kernel->binary, .offset = kernel->offset + distance};
    counts->tallies[KERNEL]++;
    if (sample->mode == RECORDED_HARDWARE && distance < kernel->size)
        add_sample(counts, place, sample, cycles, is_second_half);
}

static void count_ip(aggregator *counts, const struct event *event, uint64_t cycles,
                     bool is_second_half) {
    struct location place;
    if (event->sample.in_kernel) {
        count_kernel_ip(counts, &event->sample, cycles, is_second_half);
    } else if (!process_table_locate(counts->spaces, event->pid, event->sample.ip, &place)) {
        if (!process_table_is_excluded(counts->spaces, event->pid, event->sample.ip))
            counts->tallies[UNATTRIBUTED]++;
    } else {
        add_sample(counts, place, &event->sample, cycles, is_second_half);
    }
}

static void count_callers(aggregator *counts, const struct event *event,
                          struct trace_weight weight) {
    const struct sample_event *sample = &event->sample;
    struct process_code code = process_table_code(counts->spaces, event->pid);
    size_t skipped = branch_stacks_start_with_copy(counts->stacks, event->pid, sample);
    call_stacks_count(&counts->callers, &code.map, sample, skipped, MAX(weight.sample, 1),
                      MAX(weight.branch, 1));
}

static void count_sample(aggregator *counts, const struct event *event) {
    const struct sample_event *sample = &event->sample;
    bool is_second_half = falls_in_second_half(counts, event);
    counts->recording->modes |= sample->mode;
    counts->tallies[SAMPLES]++;
    counts->tallies[BRANCH_ENTRIES] += sample->branch_count;
    counts->tallies[DATA_SAMPLES] += sample->access_count > 0;
    if (sample->mode) {
        if (sample->event_name != counts->event_name)
            end_event_run(counts);
        counts->event_name = sample->event_name;
        counts->event_samples++;
    }
    struct trace_weight weight = rate_meter_add(&counts->rates, sample);
    count_ip(counts, event, weight.sample, is_second_half);
    if (sample->branch_count)
        counts->tallies[DROPPED] += branch_stacks_count(counts->stacks, event->pid, sample,
                                                        MAX(weight.branch, 1), is_second_half);
    if (sample->chain.length || sample->stack_copy_bytes)
        count_callers(counts, event, weight);
    if (sample->access_count)
        data_accesses_count(counts->accesses, counts->spaces, event->pid, sample);
}

static void map_kernel(aggregator *counts, const struct mapping_event *mapping) {
    struct kernel_span span = {
        .start = mapping->start, .size = mapping->size, .offset = mapping->offset};
    if (mapping->is_excluded || !kernel_span_of(mapping->path, span, &span))
        return;
    GHashTable *build_ids = counts->options.build_ids;
    const struct binary_id *listed = build_ids ? g_hash_table_lookup(build_ids, KERNEL_PATH) : NULL;
    struct binary_id id = listed ? *listed : binary_id_of_name(KERNEL_PATH);
    if (mapping->build_id.size)
        id = mapping->build_id;
    counts->kernel =
        (struct mapped_code){.start = span.start,
                             .size = span.size,
                             .offset = span.offset,
                             .binary = recording_binary(counts->recording, &id, KERNEL_PATH)};
    branch_stacks_map_kernel(counts->stacks, &counts->kernel);
}

static void take(struct event_sink *sink, const struct event *event) {
    aggregator *counts = (aggregator *)sink;
    if (event->kind == EVENT_MAPPING && event->pid == KERNEL_PID) {
        map_kernel(counts, &event->mapping);
        return;
    }
    live_blocks_take(counts->blocks, counts->spaces, event);
    if (event->kind == EVENT_MAPPING || event->kind == EVENT_FORK || event->kind == EVENT_NAME ||
        event->kind == EVENT_EXIT || event->kind == EVENT_SNAPSHOT)
        branch_stacks_flush(counts->stacks);
    if (process_table_update(counts->spaces, event))
        live_blocks_end_process(counts->blocks, event->pid);
    if (event->kind == EVENT_SAMPLE)
        count_sample(counts, event);
    else if (event->kind == EVENT_COUNTER)
        recording_count(counts->recording, event->counter.name, event->counter.value);
}

aggregator *aggregator_new(const struct aggregator_options *options) {
    aggregator *counts = g_new(aggregator, 1);
    *counts =
        (aggregator){.sink = {take}, .options = *options, .recording = fdotap_recording_new()};
    counts->files = mapped_files_new(counts->recording, &counts->options);
    counts->spaces = process_table_new(counts->files, options->is_live);
    counts->stacks = branch_stacks_new(counts->spaces);
    counts->callers.is_live = options->is_live;
    counts->blocks = live_blocks_new();
    counts->accesses = data_accesses_new();
    return counts;
}

void aggregator_free(aggregator *counts) {
    if (!counts)
        return;
    data_accesses_free(counts->accesses);
    live_blocks_free(counts->blocks);
    call_stacks_deinit(&counts->callers);
    branch_stacks_free(counts->stacks);
    process_table_free(counts->spaces);
    mapped_files_free(counts->files);
    fdotap_recording_free(counts->recording);
    g_free(counts);
}

struct event_sink *aggregator_sink(aggregator *counts) {
    return &counts->sink;
}

// A recorder that runs for months sees binaries come and go without end. None has counts now.
static void forget_unused_binaries(aggregator *counts) {
    g_autoptr(GHashTable) used = g_hash_table_new(NULL, NULL);
    g_hash_table_add(used, counts->kernel.binary);
    mapped_files_list_binaries(counts->files, used);
    process_table_list_binaries(counts->spaces, used);
    live_blocks_list_binaries(counts->blocks, used);
    data_accesses_keep_only(counts->accesses, used);
    g_autoptr(GPtrArray) unused = g_ptr_array_new();
    for (GTreeNode *node = g_tree_node_first(counts->recording->binaries); node;
         node = g_tree_node_next(node))
        if (!g_hash_table_contains(used, g_tree_node_value(node)))
            g_ptr_array_add(unused, g_tree_node_key(node));
    for (size_t i = 0; i < unused->len; i++)
        g_tree_remove(counts->recording->binaries, unused->pdata[i]);
}

fdotap_recording *aggregator_take(aggregator *counts, bool is_last) {
    if (is_last)
        live_blocks_end_all(counts->blocks);
    branch_stacks_flush(counts->stacks);
    count_batch_flush(&counts->ips);
    data_accesses_flush(counts->accesses);
    end_event_run(counts);
    for (size_t i = 0; i < TALLIES; i++)
        recording_count(counts->recording, tally_names[i], counts->tallies[i]);
    memset(counts->tallies, 0, sizeof counts->tallies);
    process_table_sweep(counts->spaces);
    mapped_files_sweep(counts->files);

    fdotap_recording *taken = recording_take_counts(counts->recording);
    rate_meter_apply(&counts->rates, taken);
    if (counts->options.is_live)
        recording_prune_stacks(taken);
    forget_unused_binaries(counts);
    return taken;
}

fdotap_recording *aggregator_preview_heap(const aggregator *counts) {
    return live_blocks_preview(counts->blocks);
}
