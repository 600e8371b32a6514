#include "collector/perf/trial.h"

#include "core/clock.h"

enum { TRIAL_PERIOD = 100003, TRIAL_CPU_NS = 20000000, TRIAL_RING_PAGES = 1, SPIN_TURNS = 20000 };

struct trial_event {
    struct ring ring;
    struct record_layout layout;
};
DEFINE_ARRAY(trial_event_array, struct trial_event);

typedef struct trial {
    struct event_sink sink;
    trial_event_array *events;
    bool has_sample, has_branch;
} trial;

static void trial_clear(trial *self) {
    for (size_t i = 0; i < self->events->count; i++) {
        ring_unmap(&self->events->items[i].ring);
        kernel->close(self->events->items[i].ring.fd);
    }
    trial_event_array_free(self->events);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(trial, trial_clear)

static void take_sample(struct event_sink *sink, const struct event *event) {
    trial *self = (trial *)sink;
    if (event->kind != EVENT_SAMPLE)
        return;
    self->has_sample = true;
    self->has_branch |= perf_sample_has_branch(&event->sample);
}

static bool add_event(trial *self, const event_set *set) {
    struct perf_event_attr attr = set->attr;
    attr.disabled = false;
    attr.inherit = false;
    attr.exclude_user = false;
    attr.exclude_host = false;
    attr.pinned = true; // Else it could wait for a counter behind the set's own events.
    attr.freq = false;
    attr.sample_period = TRIAL_PERIOD;
    if (attr.branch_sample_type)
        attr.branch_sample_type = PERF_SAMPLE_BRANCH_ANY | PERF_SAMPLE_BRANCH_USER;
    int fd = kernel->open(&attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return false;
    struct trial_event event = {.layout = record_layout_of(&attr, set->request.name)};
    if (!ring_map(&event.ring, fd, TRIAL_RING_PAGES)) {
        kernel->close(fd);
        return false;
    }
    trial_event_array_append(self->events, event);
    return true;
}

static void spin_and_drain(trial *self) {
    for (volatile int turn = 0; turn < SPIN_TURNS; turn++)
        continue;
    for (size_t i = 0; i < self->events->count; i++) {
        struct trial_event *event = &self->events->items[i];
        for (const struct perf_event_header *record; (record = ring_next(&event->ring));)
            perf_record_decode(&event->layout, record, record->size, &self->sink);
    }
}

static fdotap_error *does_not_work(const char *name, const char *symptom) {
    bool is_virtual = kernel_cpu_identity().is_virtual;
    return error_with_hint(
        error_new(FDOTAP_ERR_UNSUPPORTED, "the event %s opens, but %s (%s)", name, symptom,
                  is_virtual ? "the hypervisor withholds it" : "another profiler may hold it"),
        "--mode lookahead needs no performance counters");
}

fdotap_error *trial_run(const GPtrArray *sets) {
    const event_set *first = sets->pdata[0];
    bool wants_branches = first->attr.sample_type & PERF_SAMPLE_BRANCH_STACK;
    if (!wants_branches && !first->request.is_common)
        return NULL;
    g_auto(trial) self = {.sink.take = take_sample, .events = trial_event_array_new()};
    for (size_t i = 0; i < sets->len; i++)
        if (!add_event(&self, sets->pdata[i]))
            return NULL; // A shortage of descriptors or locked memory says nothing of the event.

    uint64_t end = thread_cpu_ns() + TRIAL_CPU_NS;
    for (bool is_late = false; !is_late;) {
        is_late = thread_cpu_ns() >= end;
        spin_and_drain(&self);
        if (wants_branches ? self.has_branch : self.has_sample)
            return NULL;
    }
    if (self.has_sample)
        return does_not_work(first->request.name, "its branch stacks are empty");
    return first->request.is_common ? does_not_work(first->request.name, "never counts") : NULL;
}
