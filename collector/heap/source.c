// The recorder's end of the heap channel. The programs can write anything there, so each record is
// copied before it is checked.
#include "collector/source.h"

#include "collector/heap/channel.h"
#include "collector/heap/launch.h"
#include "core/log.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/shm.h>

#define MAX_INTERVAL (UINT64_C(1) << 40)

struct heap {
    struct source source;
    struct heap_channel *channel;
    uint64_t interval;
    uint64_t allocations, lost;
};

static fdotap_error *make_channel(struct heap *heap, struct launch *start) {
    int id = shmget(IPC_PRIVATE, sizeof *heap->channel, 0600);
    struct heap_channel *channel = id < 0 ? NULL : shmat(id, NULL, 0);
    int cause = errno;
    if (id >= 0)
        shmctl(id, IPC_RMID, NULL); // Linux lets others attach for as long as one is attached.
    if (!channel || (intptr_t)channel == -1)
        return error_with_hint(error_from_errno(cause, "cannot share memory with the command"),
                               "--heap needs %zu MiB of System V shared memory; see `ipcs -l`",
                               (sizeof *channel >> 20) + 1);
    channel->token = (uint64_t)g_random_int() << 32 | g_random_int();
    channel->layout = sizeof *channel;
    channel->fixed_interval = heap->interval;
    heap->channel = channel;
    g_autofree char *name = g_strdup_printf("%d:%" PRIu64, id, channel->token);
    start->environment = g_environ_setenv(start->environment, HEAP_CHANNEL_VARIABLE, name, true);
    return NULL;
}

static fdotap_error *create(const struct fdotap_record_options *options, struct launch *start,
                            struct source **ret) {
    if (!start)
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "--heap cannot sample a process that is already running"),
            "start it under fdotap: fdotap record --heap -- COMMAND");
    if (options->heap_interval > MAX_INTERVAL)
        return error_new(FDOTAP_ERR_USAGE, "the heap interval must be at most 2^40 bytes");
    TRY(heap_preload_into(start));
    g_autofree struct heap *heap = g_new0(struct heap, 1);
    heap->interval = options->heap_interval;
    TRY(make_channel(heap, start));
    *ret = (struct source *)g_steal_pointer(&heap);
    return NULL;
}

static fdotap_error *open_source(struct source *source, const struct target *watched) {
    const struct heap *heap = (struct heap *)source;
    source->summary = heap->interval
                          ? g_strdup_printf("allocations every %" PRIu64 " bytes", heap->interval)
                          : g_strdup("allocations");
    return NULL;
}

// Copies out the next ready slot at or after `*index`, and vacates it.
static bool take_slot(uint8_t *states, const void *slots, size_t count, size_t size, size_t *index,
                      void *ret) {
    uint8_t *state = memchr(states + *index, SLOT_READY, count - *index);
    if (!state)
        return false;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    memcpy(ret, (const char *)slots + (state - states) * size, size);
    __atomic_store_n(state, SLOT_VACANT, __ATOMIC_RELEASE);
    *index = state - states + 1;
    return true;
}

static uint64_t drain_allocations(struct heap_channel *channel, struct event_sink *sink) {
    struct allocation_record record;
    uint64_t count = 0;
    for (size_t i = 0; take_slot(channel->allocation_states, channel->allocations,
                                 HEAP_CHANNEL_ALLOCATIONS, sizeof record, &i, &record);) {
        if (record.depth > HEAP_CHANNEL_DEPTH)
            continue;
        count++;
        emit(sink, &(struct event){EVENT_ALLOCATION, record.pid, record.pid, record.time,
                                   .allocation = {record.address, record.size, record.interval,
                                                  record.stack, record.depth}});
    }
    return count;
}

static void drain_frees(struct heap_channel *channel, struct event_sink *sink) {
    struct free_record record;
    for (size_t i = 0; take_slot(channel->free_states, channel->frees, HEAP_CHANNEL_FREES,
                                 sizeof record, &i, &record);)
        emit(sink, &(struct event){EVENT_FREE, record.pid, record.pid, record.time,
                                   .allocation = {record.address}});
}

static uint64_t take_word(uint64_t *word) {
    return __atomic_exchange_n(word, 0, __ATOMIC_RELAXED);
}

static void drain(struct source *source, struct event_sink *sink) {
    struct heap *heap = (struct heap *)source;
    uint64_t allocations = drain_allocations(heap->channel, sink);
    drain_frees(heap->channel, sink);
    uint64_t lost_at = take_word(&heap->channel->first_lost_free_time);
    if (lost_at)
        emit(sink, &(struct event){EVENT_FREE, .time = lost_at}); // Of no process: of any block.
    uint64_t lost =
        take_word(&heap->channel->lost_allocations) + take_word(&heap->channel->lost_frees);
    if (allocations)
        emit_counter(sink, COUNTER_HEAP_SAMPLES, allocations);
    if (lost)
        emit_counter(sink, COUNTER_HEAP_LOST, lost);
    heap->allocations += allocations;
    heap->lost += lost;
}

static void stop(struct source *source, struct event_sink *sink) {
    struct heap *heap = (struct heap *)source;
    __atomic_store_n(&heap->channel->is_closed, true, __ATOMIC_RELAXED);
    drain(source, sink);
    if (!__atomic_load_n(&heap->channel->programs, __ATOMIC_RELAXED))
        log_warning("no process loaded the heap library; it needs a dynamically linked program "
                    "that honours LD_PRELOAD");
    else if (!heap->allocations)
        log_warning("no allocation was sampled; the program allocates very little, or has its "
                    "allocator linked in statically");
    if (heap->lost * 100 > heap->allocations)
        log_warning("%" PRIu64 " heap records were lost, beside %" PRIu64 " sampled allocations; "
                    "a larger --heap-interval makes fewer",
                    heap->lost, heap->allocations);
}

static void destroy(struct source *source) {
    struct heap *heap = (struct heap *)source;
    __atomic_store_n(&heap->channel->is_closed, true, __ATOMIC_RELAXED);
    shmdt(heap->channel);
    g_free(heap);
}

const struct source_type heap_source = {
    .name = "heap",
    .create = create,
    .open = open_source,
    .drain = drain,
    .stop = stop,
    .destroy = destroy,
};
