#include "collector/record/label_router.h"

#include "core/labelled.h"

struct route {
    char *labels;
    aggregator *counts;
    bool was_unused;
};

struct label_router {
    struct event_sink sink;
    struct aggregator_options options;
    GHashTable *routes; // Labels to struct route.
    struct route *run, *chosen;
    fdotap_recording *ended; // The counts of the routes that have ended in this stretch.
    struct event *kernel;    // Its mapping, for the routes that begin later; or NULL.
    uint64_t lost;
};

static void free_route(void *data) {
    struct route *route = data;
    aggregator_free(route->counts);
    g_free(route->labels);
    g_free(route);
}

static void tell_all(label_router *self, const struct event *event) {
    if (event->kind == EVENT_MAPPING) {
        g_free(self->kernel);
        self->kernel = event_copy(event, g_malloc(event_copy_size(event)));
    }
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, self->routes);
    for (struct route *route; g_hash_table_iter_next(&iterator, NULL, (void **)&route);)
        emit(aggregator_sink(route->counts), event);
}

static void take_event(struct event_sink *sink, const struct event *event) {
    label_router *self = (label_router *)sink;
    if (event_concerns_all(event))
        tell_all(self, event);
    else if (event->kind != EVENT_COUNTER)
        emit(aggregator_sink(self->chosen->counts), event);
    else if (g_str_equal(event->counter.name, COUNTER_LOST))
        self->lost += event->counter.value;
    else
        emit(aggregator_sink(self->run->counts), event);
}

void label_router_choose(label_router *self, const char *labels) {
    if (self->chosen && g_str_equal(self->chosen->labels, labels))
        return;
    self->chosen = g_hash_table_lookup(self->routes, labels);
    if (self->chosen)
        return;
    self->chosen = g_new(struct route, 1);
    *self->chosen =
        (struct route){.labels = g_strdup(labels), .counts = aggregator_new(&self->options)};
    g_hash_table_insert(self->routes, self->chosen->labels, self->chosen);
    if (self->kernel)
        emit(aggregator_sink(self->chosen->counts), self->kernel);
}

label_router *label_router_new(const struct aggregator_options *options, const char *labels) {
    label_router *self = g_new(label_router, 1);
    *self = (label_router){
        .sink = {take_event},
        .options = *options,
        .routes = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_route),
        .ended = fdotap_recording_new(),
    };
    label_router_choose(self, labels);
    self->run = self->chosen;
    return self;
}

void label_router_free(label_router *self) {
    if (!self)
        return;
    g_hash_table_unref(self->routes);
    fdotap_recording_free(self->ended);
    g_free(self->kernel);
    g_free(self);
}

struct event_sink *label_router_sink(label_router *self) {
    return &self->sink;
}

// Most of a machine's units are idle, and get no part.
static void adopt_if_busy(fdotap_recording *whole, const char *labels, fdotap_recording *counts) {
    if (fdotap_recording_samples(counts) || recording_has_counts(counts))
        recording_adopt(whole, labels, counts);
    else
        fdotap_recording_free(counts);
}

// A take starts the copies of binaries, and freeing an aggregator waits for them. The time between
// the two calls keeps that wait out of the record loop.
void label_router_keep_only(label_router *self, GHashTable *labels) {
    self->chosen = self->run;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, self->routes);
    for (struct route *route; g_hash_table_iter_next(&iterator, NULL, (void **)&route);) {
        bool is_unused = route != self->run && !g_hash_table_contains(labels, route->labels);
        bool ends = is_unused && route->was_unused;
        route->was_unused = is_unused;
        if (is_unused)
            adopt_if_busy(self->ended, route->labels, aggregator_take(route->counts, ends));
        if (ends)
            g_hash_table_iter_remove(&iterator);
    }
}

// The kernel does not say whose samples it lost, so each part gets its share. Returns the rest.
static uint64_t share_losses(const GPtrArray *parts, uint64_t lost, uint64_t samples) {
    uint64_t rest = lost;
    for (size_t i = 0; samples && i < parts->len; i++) {
        uint128 own = recording_counter(parts->pdata[i], COUNTER_SAMPLES);
        uint64_t share = (uint64_t)(lost * own / samples);
        recording_count(parts->pdata[i], COUNTER_LOST, share);
        rest -= share;
    }
    return rest;
}

fdotap_recording *label_router_take(label_router *self, const struct stretch *stretch) {
    fdotap_recording *whole = self->ended;
    self->ended = fdotap_recording_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, self->routes);
    for (struct route *route; g_hash_table_iter_next(&iterator, NULL, (void **)&route);)
        if (route != self->run)
            adopt_if_busy(whole, route->labels, aggregator_take(route->counts, stretch->is_last));

    fdotap_recording *run = aggregator_take(self->run->counts, stretch->is_last);
    g_autoptr(GPtrArray) parts = recording_parts(whole);
    g_ptr_array_remove_index(parts, 0); // Only the run's own route can be without labels.
    for (size_t i = 0; i < parts->len; i++) {
        fdotap_recording *part = parts->pdata[i];
        part->modes |= stretch->modes;
        recording_count(part, COUNTER_LABELLED_DURATION, stretch->duration);
    }
    uint64_t samples = fdotap_recording_samples(whole) + fdotap_recording_samples(run);
    run->modes |= stretch->modes;
    recording_count(run, COUNTER_DURATION, stretch->duration);
    recording_count(run, COUNTER_LOST, share_losses(parts, self->lost, samples));
    self->lost = 0;
    recording_adopt(whole, self->run->labels, run);
    return whole;
}

fdotap_recording *label_router_preview_heap(const label_router *self) {
    fdotap_recording *whole = fdotap_recording_new();
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, self->routes);
    for (struct route *route; g_hash_table_iter_next(&iterator, NULL, (void **)&route);)
        adopt_if_busy(whole, route->labels, aggregator_preview_heap(route->counts));
    return whole;
}
