#include "collector/ordering.h"

#include "core/numbers.h"

// An event, followed by the bytes that it points to.
struct waiting {
    uint64_t time;
    size_t size;
    struct event *event;
};

struct ordering {
    struct event_sink sink, *next;
    GArray *queue;
    bool is_sorted;
    size_t memory, memory_limit;
    uint64_t newest, newest_of_last_round;
};

struct borrowed {
    const void **pointer;
    size_t size;
};

static struct borrowed borrowed_text(const char **text) {
    return (struct borrowed){(const void **)text, strlen(*text) + 1};
}

static void find_borrowed(struct event *event, struct borrowed parts[static 2]) {
    struct sample_event *sample = &event->sample;
    switch (event->kind) {
    case EVENT_SAMPLE:
        parts[0] = (struct borrowed){(const void **)&sample->branches,
                                     sample->branch_count * sizeof *sample->branches};
        parts[1] = (struct borrowed){(const void **)&sample->accesses,
                                     sample->access_count * sizeof *sample->accesses};
        break;
    case EVENT_MAPPING:
        parts[0] = borrowed_text(&event->mapping.path);
        break;
    case EVENT_NAME:
        parts[0] = borrowed_text(&event->name.text);
        break;
    case EVENT_COUNTER:
        parts[0] = borrowed_text(&event->counter.name);
        break;
    case EVENT_ALLOCATION:
        parts[0] = (struct borrowed){(const void **)&event->allocation.stack,
                                     event->allocation.depth * sizeof *event->allocation.stack};
        break;
    default:
        break;
    }
}

static struct waiting copy_event(const struct event *original) {
    struct event event = *original;
    struct borrowed parts[2] = {0};
    find_borrowed(&event, parts);
    size_t size = sizeof event + parts[0].size + parts[1].size;
    struct event *copy = g_malloc(size);
    char *rest = (char *)(copy + 1);
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        if (!parts[i].size)
            continue;
        const void *source;
        memcpy(&source, parts[i].pointer, sizeof source);
        memcpy(rest, source, parts[i].size);
        memcpy(parts[i].pointer, &rest, sizeof rest);
        rest += parts[i].size;
    }
    *copy = event;
    return (struct waiting){event.time, size, copy};
}

static int compare_times(const void *a, const void *b) {
    return COMPARE(((const struct waiting *)a)->time, ((const struct waiting *)b)->time);
}

// Passes events on, oldest first, while they are no newer than `time` or memory is over `memory`.
static void release(ordering *order, uint64_t time, size_t memory) {
    if (!order->is_sorted)
        g_array_sort(order->queue, compare_times); // Stable.
    order->is_sorted = true;
    size_t count = 0;
    for (; count < order->queue->len; count++) {
        struct waiting *waiting = &g_array_index(order->queue, struct waiting, count);
        if (waiting->time > time && order->memory <= memory)
            break;
        emit(order->next, waiting->event);
        order->memory -= waiting->size;
        g_free(waiting->event);
    }
    g_array_remove_range(order->queue, 0, count);
}

static void take(struct event_sink *sink, const struct event *event) {
    ordering *order = (ordering *)sink;
    if (!event->time) {
        emit(order->next, event);
        return;
    }
    struct waiting waiting = copy_event(event);
    g_array_append_val(order->queue, waiting);
    order->is_sorted &= event->time >= order->newest;
    order->newest = MAX(order->newest, event->time);
    order->memory += waiting.size;
    if (order->memory > order->memory_limit)
        release(order, 0, order->memory_limit / 2);
}

ordering *ordering_new(struct event_sink *next, size_t memory_limit) {
    ordering *order = g_new(ordering, 1);
    *order = (ordering){{take},
                        next,
                        g_array_new(false, false, sizeof(struct waiting)),
                        .is_sorted = true,
                        .memory_limit = memory_limit};
    return order;
}

void ordering_free(ordering *order) {
    if (!order)
        return;
    for (size_t i = 0; i < order->queue->len; i++)
        g_free(g_array_index(order->queue, struct waiting, i).event);
    g_array_unref(order->queue);
    g_free(order);
}

void ordering_set_memory_limit(ordering *order, size_t memory_limit) {
    order->memory_limit = memory_limit;
}

struct event_sink *ordering_sink(ordering *order) {
    return &order->sink;
}

void ordering_end_round(ordering *order) {
    release(order, order->newest_of_last_round, SIZE_MAX);
    order->newest_of_last_round = order->newest;
}

void ordering_flush(ordering *order) {
    release(order, UINT64_MAX, 0);
}
