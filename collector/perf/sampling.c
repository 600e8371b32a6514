// The sources that only pass the kernel's samples on: hardware, timer and loads.
#include "collector/perf/event_plan.h"
#include "collector/perf/trial.h"
#include "collector/source.h"
#include "collector/system/running_kernel.h"
#include "core/clock.h"
#include "core/log.h"

#include <inttypes.h>

// After so long without a useful sample, or so many useless ones, the event is tried again.
enum { SILENCE_NS = 2000000000, USELESS_SAMPLES = 1000 };

struct yield {
    uint64_t samples, useful_samples;
};

struct sampling {
    struct source source;
    const struct fdotap_record_options *options;
    GPtrArray *sets;
    struct yield known_good; // The totals when the event was last seen to work, and the time.
    uint64_t known_good_time;
    struct mapping_event kernel; // Size 0 unless it is still to be reported.
};

static fdotap_error *sampling_create(const struct fdotap_record_options *options,
                                     struct launch *start, struct source **ret) {
    struct sampling *self = g_new0(struct sampling, 1);
    self->options = options;
    self->sets = g_ptr_array_new_with_free_func((GDestroyNotify)event_set_free);
    *ret = &self->source;
    return NULL;
}

static char *summarize(const event_set *set) {
    const char *name = set->layout.event_name;
    uint64_t rate = set->attr.sample_period;
    bool is_by_time =
        set->attr.sample_type & PERF_SAMPLE_BRANCH_STACK && set->attr.type == PERF_TYPE_HARDWARE;
    const char *remark = is_by_time ? ", with branch stacks" : "";
    return set->attr.freq ? g_strdup_printf("%s at %" PRIu64 " Hz%s", name, rate, remark)
                          : g_strdup_printf("one in %" PRIu64 " %s%s", rate, name, remark);
}

static fdotap_error *open_plan(struct sampling *self, event_planner *planner,
                               const struct target *watched) {
    g_ptr_array_set_size(self->sets, 0);
    g_auto(event_plan) plan = event_plan_start();
    TRY(planner(self->options, &plan));
    for (size_t i = 0; i < plan.requests->count; i++) {
        event_set *set;
        TRY(event_set_open(&plan.requests->items[i], watched, &set));
        g_ptr_array_add(self->sets, set);
    }
    TRY(trial_run(self->sets));
    self->known_good_time = monotonic_ns();
    if (plan.left_out)
        log_warning("%s is not an event of the %s cores, so they are not sampled; leave out -e, or "
                    "keep the program off them with taskset",
                    self->options->event, plan.left_out);
    for (size_t i = 0; i < self->sets->len; i++)
        event_set_descriptors(self->sets->pdata[i], self->source.descriptors);
    self->source.is_patient = true;
    self->source.summary = summarize(self->sets->pdata[0]);
    return NULL;
}

// Where user space is sampled too, its branches are still worth having.
static fdotap_error *locate_kernel(struct sampling *self) {
    const struct perf_event_attr *attr = &((const event_set *)self->sets->pdata[0])->attr;
    if (attr->exclude_kernel && !(attr->branch_sample_type & PERF_SAMPLE_BRANCH_KERNEL))
        return NULL;
    fdotap_error *err = running_kernel_mapping(&self->kernel);
    if (attr->exclude_user)
        return err;
    log_survived(err);
    return NULL;
}

static fdotap_error *hardware_open(struct source *source, const struct target *watched) {
    struct sampling *self = (struct sampling *)source;
    g_autoptr(fdotap_error) err = open_plan(self, plan_taken_branches, watched);
    if (!err)
        return locate_kernel(self);
    if (self->options->event)
        return g_steal_pointer(&err);
    // A hypervisor may allow branch stacks, but only the architectural events.
    g_autoptr(fdotap_error) second = open_plan(self, plan_cycles_with_branches, watched);
    return second ? g_steal_pointer(&err) : locate_kernel(self);
}

static fdotap_error *timer_open(struct source *source, const struct target *watched) {
    struct sampling *self = (struct sampling *)source;
    g_autoptr(fdotap_error) err = open_plan(self, plan_cycles, watched);
    return !err || self->options->event ? g_steal_pointer(&err)
                                        : open_plan(self, plan_clock, watched);
}

static fdotap_error *loads_open(struct source *source, const struct target *watched) {
    return open_plan((struct sampling *)source, plan_loads, watched);
}

static struct yield yield_so_far(const struct sampling *self) {
    struct yield total = {0};
    for (size_t i = 0; i < self->sets->len; i++) {
        const event_set *set = self->sets->pdata[i];
        bool wants_branches = set->attr.sample_type & PERF_SAMPLE_BRANCH_STACK;
        total.samples += set->samples;
        total.useful_samples += wants_branches ? set->branch_stacks : set->samples;
    }
    return total;
}

// A host can take the hardware away at any time, as when it migrates the guest or profiles it. An
// idle target is just as silent, so a trial decides.
static fdotap_error *check_that_it_works(struct sampling *self) {
    const event_set *first = self->sets->pdata[0];
    struct yield now = yield_so_far(self);
    uint64_t time = monotonic_ns();
    if (now.useful_samples == self->known_good.useful_samples) {
        bool is_silent = first->request.is_common && time - self->known_good_time >= SILENCE_NS;
        if (!is_silent && now.samples - self->known_good.samples < USELESS_SAMPLES)
            return NULL;
        TRY(trial_run(self->sets));
    }
    self->known_good = now;
    self->known_good_time = time;
    return NULL;
}

static void report_kernel(struct sampling *self, struct event_sink *sink) {
    if (self->kernel.size)
        emit(sink,
             &(struct event){.kind = EVENT_MAPPING, .pid = KERNEL_PID, .mapping = self->kernel});
    self->kernel.size = 0;
}

static void sampling_drain(struct source *source, struct event_sink *sink) {
    struct sampling *self = (struct sampling *)source;
    report_kernel(self, sink);
    for (size_t i = 0; i < self->sets->len; i++) {
        event_set_follow_cpus(self->sets->pdata[i], source->descriptors);
        event_set_drain(self->sets->pdata[i], sink);
    }
    source->failure = check_that_it_works(self);
}

static void sampling_stop(struct source *source, struct event_sink *sink) {
    struct sampling *self = (struct sampling *)source;
    report_kernel(self, sink);
    uint64_t count = 0;
    for (size_t i = 0; i < self->sets->len; i++) {
        event_set *set = self->sets->pdata[i];
        event_set_finish(set, sink);
        count += set->count + set->samples;
    }
    // No trial can judge a rare event.
    const event_set *first = self->sets->pdata[0];
    if (!count && !first->request.is_common && first->attr.type != PERF_TYPE_SOFTWARE)
        log_warning("the event %s never counted%s", first->request.name,
                    kernel_cpu_identity().is_virtual ? "; the hypervisor may withhold it" : "");
}

static void sampling_destroy(struct source *source) {
    g_ptr_array_unref(((struct sampling *)source)->sets);
    g_free(source);
}

#define SAMPLING_SOURCE(source_name, open_function)                                                \
    {.name = (source_name),                                                                        \
     .create = sampling_create,                                                                    \
     .open = (open_function),                                                                      \
     .drain = sampling_drain,                                                                      \
     .stop = sampling_stop,                                                                        \
     .destroy = sampling_destroy}

const struct source_type hardware_source = SAMPLING_SOURCE("hardware", hardware_open);
const struct source_type timer_source = SAMPLING_SOURCE("timer", timer_open);
const struct source_type loads_source = SAMPLING_SOURCE("loads", loads_open);
