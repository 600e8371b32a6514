#include "collector/aggregate/relay.h"

#include "core/parallel.h"
#include "core/thread.h"

// Enough to ride out a wake-up of the other thread, and little enough to stay in the CPU's cache.
enum { BATCH_BYTES = 256 << 10, BATCH_COUNT = 8 };

// Each event is preceded by the distance to the next.
struct batch {
    size_t used;
    uint64_t words[BATCH_BYTES / 8];
};

struct relay {
    struct event_sink sink, *next;
    struct batch *filling;
    GAsyncQueue *full, *empty;
    GThread *thread;
    bool stays_alone;
};

static void play(struct batch *batch, struct event_sink *sink) {
    for (size_t at = 0; at < batch->used; at += batch->words[at])
        emit(sink, (const struct event *)&batch->words[at + 1]);
    batch->used = 0;
}

// The relay itself, in place of a batch, ends the thread.
static void *play_batches(void *argument) {
    relay *self = argument;
    for (void *batch; (batch = g_async_queue_pop(self->full)) != self;) {
        play(batch, self->next);
        g_async_queue_push(self->empty, batch);
    }
    return NULL;
}

static void start_thread(relay *self) {
    if (parallel_workers(2) == 2)
        fdotap_error_free(thread_start("relay", play_batches, self, &self->thread));
    self->stays_alone = !self->thread;
    for (size_t i = 1; self->thread && i < BATCH_COUNT; i++)
        g_async_queue_push(self->empty, g_new0(struct batch, 1));
}

static void pass_on(relay *self) {
    if (!self->thread)
        start_thread(self);
    if (self->stays_alone) {
        play(self->filling, self->next);
    } else {
        g_async_queue_push(self->full, self->filling);
        self->filling = g_async_queue_pop(self->empty);
    }
}

void relay_flush(relay *self) {
    void *others[BATCH_COUNT - 1];
    size_t count = self->thread ? G_N_ELEMENTS(others) : 0;
    for (size_t i = 0; i < count; i++)
        others[i] = g_async_queue_pop(self->empty);
    for (size_t i = 0; i < count; i++)
        g_async_queue_push(self->empty, others[i]);
    play(self->filling, self->next);
}

static void take(struct event_sink *sink, const struct event *event) {
    relay *self = (relay *)sink;
    size_t words = 1 + (event_copy_size(event) + 7) / 8, room = BATCH_BYTES / 8;
    if (self->filling->used + words > room)
        pass_on(self);
    if (self->stays_alone || words > room) {
        relay_flush(self);
        emit(self->next, event);
        return;
    }
    uint64_t *place = &self->filling->words[self->filling->used];
    self->filling->used += *place = words;
    event_copy(event, place + 1);
}

relay *relay_new(struct event_sink *next) {
    relay *self = g_new(relay, 1);
    *self = (relay){
        {take}, next, g_new0(struct batch, 1), g_async_queue_new(), g_async_queue_new_full(g_free)};
    return self;
}

void relay_free(relay *self) {
    if (self->thread) {
        g_async_queue_push(self->full, self);
        g_thread_join(self->thread);
    }
    g_async_queue_unref(self->full);
    g_async_queue_unref(self->empty);
    g_free(self->filling);
    g_free(self);
}

struct event_sink *relay_sink(relay *self) {
    return &self->sink;
}
