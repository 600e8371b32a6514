#include "collector/aggregate/ordering.h"

#include "core/numbers.h"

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
    GPtrArray *spares; // Used copies of one size. Hardware's stacks are nearly all equally deep.
    size_t spare_size;
};

static int compare_times(const void *a, const void *b) {
    return COMPARE(((const struct waiting *)a)->time, ((const struct waiting *)b)->time);
}

static void *new_copy(ordering *order, size_t size) {
    if (size == order->spare_size && order->spares->len)
        return g_ptr_array_steal_index_fast(order->spares, order->spares->len - 1);
    return g_malloc(size);
}

static void free_copy(ordering *order, const struct waiting *waiting) {
    if (waiting->size == order->spare_size)
        g_ptr_array_add(order->spares, waiting->event);
    else
        g_free(waiting->event);
}

// Passes events on, oldest first, while they are no newer than `time` or memory is over `memory`.
static void release(ordering *order, uint64_t time, size_t memory) {
    if (!order->is_sorted)
        g_array_sort(order->queue, compare_times); // Stable.
    order->is_sorted = true;
    g_ptr_array_set_size(order->spares, 0);
    if (order->queue->len)
        order->spare_size = g_array_index(order->queue, struct waiting, order->queue->len - 1).size;
    size_t count = 0;
    for (; count < order->queue->len; count++) {
        struct waiting *waiting = &g_array_index(order->queue, struct waiting, count);
        if (waiting->time > time && order->memory <= memory)
            break;
        emit(order->next, waiting->event);
        order->memory -= waiting->size;
        free_copy(order, waiting);
    }
    g_array_remove_range(order->queue, 0, count);
}

static void take(struct event_sink *sink, const struct event *event) {
    ordering *order = (ordering *)sink;
    if (!event->time) {
        emit(order->next, event);
        return;
    }
    size_t size = event_copy_size(event);
    struct waiting waiting = {event->time, size, event_copy(event, new_copy(order, size))};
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
                        .memory_limit = memory_limit,
                        .spares = g_ptr_array_new_with_free_func(g_free)};
    return order;
}

void ordering_free(ordering *order) {
    if (!order)
        return;
    for (size_t i = 0; i < order->queue->len; i++)
        g_free(g_array_index(order->queue, struct waiting, i).event);
    g_array_unref(order->queue);
    g_ptr_array_unref(order->spares);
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
