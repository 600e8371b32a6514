#include "collector/import/perf_data/reader.h"

#include "collector/aggregate/aggregator.h"
#include "collector/aggregate/ordering.h"
#include "collector/aggregate/relay.h"
#include "collector/import/file_times.h"
#include "collector/import/perf_data/stream.h"
#include "core/log.h"

#include <inttypes.h>
#include <sys/sysmacros.h>

// Where perf marked its passes over the rings, two of them wait to be put in order, and their size
// follows the number of CPUs. Without marks, a fixed window has to do.
enum { WINDOW_WITHOUT_ROUNDS = 8 << 20, WINDOW_WITH_ROUNDS = 512 << 20 };

bool perf_data_recognizes(const input *in) {
    static const char *const magics[] = {PERF_DATA_MAGIC, "2ELIFREP", "PERFFILE"};
    for (size_t i = 0; i < G_N_ELEMENTS(magics); i++)
        if (in->head_size >= 8 && memcmp(in->head, magics[i], 8) == 0)
            return true;
    return false;
}

// A compressed turn can grow some thirty times on its way into the window, half of which waits.
enum { WINDOW_PER_BYTE_OF_DISORDER = 64 };

// Passes events on, and remembers the time of the latest.
struct clock_sink {
    struct event_sink sink, *next;
    uint64_t time;
};

static void take_time(struct event_sink *sink, const struct event *event) {
    struct clock_sink *clock = (struct clock_sink *)sink;
    clock->time = event->time ?: clock->time;
    emit(clock->next, event);
}

struct loader {
    struct event_sink filter_sink;
    struct event_sink *decoded; // The ordering, or for a directory the clock in front of it.
    struct clock_sink clock;
    struct perf_data_filter filter;
    relay *to_counts;
    ordering *order;
    GHashTable *devices; // See file_times_compare.
    uint64_t samples, first_time, last_time;
};

static bool has_enough(const struct loader *loader) {
    return loader->filter.max_samples && loader->samples >= loader->filter.max_samples;
}

static void take_ordered(struct event_sink *sink, const struct event *event) {
    struct loader *loader = (struct loader *)sink;
    if (event->kind == EVENT_SAMPLE) {
        if (has_enough(loader) || (loader->filter.pid && event->pid != loader->filter.pid))
            return;
        loader->samples++;
        loader->first_time = loader->first_time ?: event->time;
        loader->last_time = MAX(loader->last_time, event->time);
    }
    if (event->kind == EVENT_MAPPING && event->mapping.is_code && event->mapping.inode) {
        dev_t device = makedev(event->mapping.device_major, event->mapping.device_minor);
        g_hash_table_insert(loader->devices, g_strdup(event->mapping.path),
                            GSIZE_TO_POINTER(device));
    }
    emit(relay_sink(loader->to_counts), event);
}

static enum stream_verdict decode(void *context, const struct file_event *event, const void *record,
                                  size_t size) {
    struct loader *loader = context;
    if (!perf_record_decode(&event->layout, record, size, loader->decoded))
        return STREAM_DAMAGED;
    return has_enough(loader) ? STREAM_STOP : STREAM_GO_ON;
}

static void end_round(void *context) {
    struct loader *loader = context;
    if (loader->decoded == &loader->clock.sink)
        return; // A round in one file of a directory says nothing of the others.
    ordering_set_memory_limit(loader->order, WINDOW_WITH_ROUNDS);
    ordering_end_round(loader->order);
}

static void before_parts(void *context, size_t disorder) {
    struct loader *loader = context;
    loader->clock = (struct clock_sink){.sink = {take_time}, .next = loader->decoded};
    loader->decoded = &loader->clock.sink;
    size_t window = 4 * (size_t)WINDOW_WITHOUT_ROUNDS + disorder * WINDOW_PER_BYTE_OF_DISORDER;
    ordering_set_memory_limit(loader->order, MIN(window, WINDOW_WITH_ROUNDS));
}

static uint64_t latest_time(void *context) {
    return ((const struct loader *)context)->clock.time;
}

// The aggregator looks them up.
static void before_build_ids(void *context) {
    relay_flush(((struct loader *)context)->to_counts);
}

static fdotap_error *load(input *in, const struct perf_data_filter *filter, struct metadata *meta,
                          fdotap_recording **ret) {
    g_autoptr(aggregator) counts = aggregator_new(
        &(struct aggregator_options){.build_ids = meta->build_ids, .moved_binary = filter->binary});
    g_autoptr(relay) to_counts = relay_new(aggregator_sink(counts));
    g_autoptr(GHashTable) devices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct loader loader = {.filter_sink = {take_ordered},
                            .filter = *filter,
                            .to_counts = to_counts,
                            .devices = devices};
    g_autoptr(ordering) order = ordering_new(&loader.filter_sink, WINDOW_WITHOUT_ROUNDS);
    loader.order = order;
    loader.decoded = ordering_sink(order);
    struct stream_visitor visitor = {.record = decode,
                                     .end_round = end_round,
                                     .before_build_ids = before_build_ids,
                                     .latest_time = latest_time,
                                     .before_parts = before_parts,
                                     .context = &loader};
    TRY(perf_data_stream(in, meta, &visitor));
    ordering_flush(order);
    relay_flush(to_counts);
    fdotap_recording *recording = *ret = aggregator_take(counts, true);
    recording_count(recording, COUNTER_DURATION, loader.last_time - loader.first_time);
    recording->modes = recording->modes & RECORDED_HARDWARE ?: RECORDED_TIMER;
    file_times_compare(in, devices, recording);
    uint64_t lost = recording_counter(recording, COUNTER_LOST);
    if (lost)
        log_warning("%s: perf lost %" PRIu64 " records, and mappings may be among them", in->name,
                    lost);
    return NULL;
}

fdotap_error *perf_data_load(input *in, const struct perf_data_filter *filter,
                             fdotap_recording **ret) {
    struct metadata meta;
    metadata_init(&meta);
    fdotap_error *err = load(in, filter ?: &(struct perf_data_filter){0}, &meta, ret);
    metadata_deinit(&meta);
    return err;
}
