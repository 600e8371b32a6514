// The source of forks, names, mappings and exits. It has rings of its own, so that a flood of
// samples cannot push out the mapping that explains them.
#include "collector/source.h"

#include "collector/perf/event_set.h"
#include "collector/system/procfs.h"
#include "core/clock.h"

enum { RING_SIZE = 256 << 10, RESCAN_INTERVAL_NS = 250000000 };

struct sideband {
    struct source source;
    struct event_sink filter, *next;
    const struct target *watched;
    event_set *set;
    bool with_data;
    bool has_lost;       // Records were missed, so /proc must tell what they said.
    GHashTable *members; // The processes of the last scan; NULL before the first.
    uint64_t next_scan;
};

static void take_record(struct event_sink *sink, const struct event *event) {
    struct sideband *self = (void *)((char *)sink - offsetof(struct sideband, filter));
    if (event->kind == EVENT_COUNTER && g_str_equal(event->counter.name, COUNTER_LOST)) {
        self->has_lost = true;
        emit_counter(self->next, COUNTER_LOST_PROCESS_RECORDS, event->counter.value);
    } else {
        emit(self->next, event);
    }
}

static fdotap_error *sideband_create(const struct fdotap_record_options *options,
                                     struct launch *start, struct source **ret) {
    struct sideband *self = g_new0(struct sideband, 1);
    self->filter.take = take_record;
    self->with_data = options->flags & (FDOTAP_RECORD_LOADS | FDOTAP_RECORD_HEAP);
    *ret = &self->source;
    return NULL;
}

static fdotap_error *sideband_open(struct source *source, const struct target *watched) {
    struct sideband *self = (struct sideband *)source;
    // It asks for no build ids: the kernel would then mark the mapping records of every other tool
    // that watches the same process as having one, which crashes perf.
    const struct event_request request = {
        .name = "process tracking",
        .attr =
            {
                .type = PERF_TYPE_SOFTWARE,
                .config = PERF_COUNT_SW_DUMMY,
                .exclude_kernel = true,
                .exclude_hv = true,
                .mmap = true,
                .mmap2 = true,
                .mmap_data = self->with_data,
                .comm = true,
                .comm_exec = true,
                .task = true,
                // Wake at once: a short-lived process's files must be opened while it lives.
                .watermark = true,
                .wakeup_watermark = 1,
            },
        .ring_size = RING_SIZE,
    };
    TRY(event_set_open(&request, watched, &self->set));
    event_set_descriptors(self->set, source->descriptors);
    self->watched = watched;
    source->is_patient = watched->kind != TARGET_CGROUP;
    if (watched->is_waiting) // The kernel will report everything.
        self->members = g_hash_table_new(NULL, NULL);
    return NULL;
}

static void scan(struct sideband *self, struct event_sink *sink) {
    g_autoptr(GHashTable) earlier = g_steal_pointer(&self->members);
    g_autoptr(GArray) pids = target_processes(self->watched);
    self->members = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        g_hash_table_add(self->members, GINT_TO_POINTER(pid));
        if (!earlier || self->has_lost || !g_hash_table_contains(earlier, GINT_TO_POINTER(pid)))
            procfs_describe(pid, earlier ? monotonic_ns() : 0, self->with_data, sink);
    }
    self->has_lost = false;
    self->next_scan = monotonic_ns() + RESCAN_INTERVAL_NS;
}

static void sideband_drain(struct source *source, struct event_sink *sink) {
    struct sideband *self = (struct sideband *)source;
    if (event_set_follow_cpus(self->set, source->descriptors))
        self->has_lost = true;
    // No record tells of a running process that is moved into a cgroup.
    bool needs_scan = self->has_lost || self->watched->kind == TARGET_CGROUP;
    if (!self->members || (needs_scan && monotonic_ns() >= self->next_scan))
        scan(self, sink);
    self->next = sink;
    event_set_drain(self->set, &self->filter);
}

static void sideband_stop(struct source *source, struct event_sink *sink) {
    struct sideband *self = (struct sideband *)source;
    self->next = sink;
    event_set_finish(self->set, &self->filter);
}

static void sideband_destroy(struct source *source) {
    struct sideband *self = (struct sideband *)source;
    event_set_free(self->set);
    g_clear_pointer(&self->members, g_hash_table_unref);
    g_free(self);
}

const struct source_type sideband_source = {
    .name = "processes",
    .create = sideband_create,
    .open = sideband_open,
    .drain = sideband_drain,
    .stop = sideband_stop,
    .destroy = sideband_destroy,
};
