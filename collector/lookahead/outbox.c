#include "collector/lookahead/outbox.h"

#include "core/array.h"
#include "core/clock.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    // With this much waiting the loop is woken, and with this much no more traces are taken.
    WAKING_BYTES = 8 << 20,
    MOST_WAITING_BYTES = 64 << 20,
    MOST_SPARES = 8,
    MOST_KNOWN_PROCESSES = 4096,
};

#define LINK_STOP_PREFIX "lookahead.link_stop."

static const char *const tally_names[TALLY_COUNT] = {
    [TALLY_CPU_TIME] = "lookahead.cpu_ns",
    [TALLY_COST] = COUNTER_COST,
    [TALLY_PAUSED] = COUNTER_PAUSED,
    [TALLY_HOLDS] = "lookahead.holds",
    [TALLY_LONG_PAUSES] = "lookahead.pauses_over_cap",
    [TALLY_INSTRUCTIONS] = "lookahead.instructions",
    [TALLY_INTERPRETING] = "lookahead.interpreting_ns",
    [TALLY_TRIALS] = "lookahead.float_trials_ns",
    [TALLY_IN_SYSTEM_CALL] = "lookahead.stops_in_system_call",
    [TALLY_RESTARTED] = "lookahead.restarted_system_calls",
    [TALLY_NO_BREAKPOINT] = "lookahead.refused_breakpoints",
    [TALLY_IN_KERNEL] = "lookahead.skipped_samples.in_kernel",
    [TALLY_OTHER_CPU] = "lookahead.skipped_samples.other_cpu",
    [TALLY_NOT_PREEMPTED] = "lookahead.skipped_samples.not_preempted",
    [TALLY_BACKLOG] = "lookahead.skipped_samples.backlog",
    [TALLY_DENIED] = COUNTER_DENIED_THREADS,
    [TALLY_FOREIGN] = "lookahead.skipped_threads.foreign",
    [TALLY_DEBUGGED] = "lookahead.skipped_threads.debugger",
    [TALLY_PARENT] = "lookahead.skipped_threads.child_signal",
    [TALLY_NO_RESOURCES] = "lookahead.skipped_threads.no_resources",
};

// The strings are static, so their addresses tell reasons apart.
struct reason {
    const char *prefix, *name, *detail;
    uint64_t count;
};
DEFINE_ARRAY(reason_array, struct reason);

struct outbox {
    const struct lookahead_settings *settings;
    int attention_fd;
    GAsyncQueue *waiting, *spares; // Of traces.
    _Atomic size_t waiting_bytes;
    _Atomic uint64_t tallies[TALLY_COUNT], longest_pause;
    GMutex reasons_lock;
    reason_array *reasons;

    // These belong to the loop.
    uint64_t reported[TALLY_COUNT];
    GHashTable *emitted_serials; // Process id to that of its last snapshot.
};

static void clear_trace(struct trace *trace) {
    g_clear_pointer(&trace->snapshot, snapshot_unref);
    g_clear_pointer(&trace->accesses, g_free);
}

static void free_trace(void *data) {
    struct trace *trace = data;
    if (!trace)
        return;
    clear_trace(trace);
    g_byte_array_unref(trace->stack_copies);
    g_free(trace);
}

fdotap_error *outbox_new(const struct lookahead_settings *settings, outbox **ret) {
    int attention_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (attention_fd < 0)
        return error_from_errno(errno, "cannot make an eventfd");
    outbox *box = g_new(outbox, 1);
    *box = (outbox){
        .settings = settings,
        .attention_fd = attention_fd,
        .waiting = g_async_queue_new_full(free_trace),
        .spares = g_async_queue_new_full(free_trace),
        .reasons = reason_array_new(),
        .emitted_serials = g_hash_table_new(NULL, NULL),
    };
    g_mutex_init(&box->reasons_lock);
    *ret = box;
    return NULL;
}

void outbox_free(outbox *box) {
    close(box->attention_fd);
    g_async_queue_unref(box->waiting);
    g_async_queue_unref(box->spares);
    g_mutex_clear(&box->reasons_lock);
    reason_array_free(box->reasons);
    g_hash_table_unref(box->emitted_serials);
    g_free(box);
}

int outbox_descriptor(const outbox *box) {
    return box->attention_fd;
}

bool outbox_is_full(const outbox *box) {
    return box->waiting_bytes >= MOST_WAITING_BYTES;
}

// Buffers are used again, because faulting in fresh pages can cost a third as much as the trace.
static struct trace *take_buffer(outbox *box, size_t capacity) {
    struct trace *trace = capacity ? g_async_queue_try_pop(box->spares) : NULL;
    if (trace && trace->capacity >= capacity)
        return trace;
    free_trace(trace);
    capacity += capacity / 2;
    trace = g_malloc(sizeof *trace + capacity * sizeof *trace->entries);
    trace->capacity = capacity;
    trace->stack_copies = g_byte_array_new();
    return trace;
}

struct trace *outbox_begin_trace(outbox *box, pid_t pid, pid_t tid, size_t capacity,
                                 struct snapshot *explained_by) {
    struct trace *trace = take_buffer(box, capacity);
    trace->event = (struct event){.kind = EVENT_SAMPLE, .pid = pid, .tid = tid};
    trace->event.sample = (struct sample_event){
        .event_name = "lookahead",
        .mode = RECORDED_LOOKAHEAD,
        .branches = trace->entries + trace->capacity,
    };
    trace->snapshot = explained_by;
    trace->accesses = NULL;
    g_byte_array_set_size(trace->stack_copies, 0);
    return trace;
}

static void add_entries(struct trace *trace, const struct branch_entry *entries, size_t count) {
    struct sample_event *sample = &trace->event.sample;
    sample->branch_count += count;
    g_assert(sample->branch_count <= trace->capacity);
    struct branch_entry *newest = trace->entries + trace->capacity - sample->branch_count;
    sample->branches = count ? memcpy(newest, entries, count * sizeof *entries) : newest;
}

void trace_add_entry(struct trace *trace, struct branch_entry entry) {
    add_entries(trace, &entry, 1);
}

static void add_stack(struct trace *trace, const struct stack_copy *stack) {
    struct sample_event *sample = &trace->event.sample;
    struct stack_copy head = *stack;
    head.position = sample->branch_count;
    g_byte_array_append(trace->stack_copies, (const uint8_t *)&head, sizeof head);
    g_byte_array_append(trace->stack_copies, stack->bytes, stack->size);
    sample->stack_copies = (const void *)trace->stack_copies->data;
    sample->stack_copy_bytes = trace->stack_copies->len;
}

void trace_add_link(struct trace *trace, const struct link *link) {
    struct sample_event *sample = &trace->event.sample;
    if (!sample->ip)
        sample->ip = link->start_ip;
    if (link->stack)
        add_stack(trace, link->stack);
    add_entries(trace, link->branches, link->branch_count);
    if (!link->access_count)
        return;
    g_assert(!trace->accesses);
    trace->accesses = g_memdup2(link->accesses, link->access_count * sizeof *link->accesses);
    sample->accesses = trace->accesses;
    sample->access_count = link->access_count;
}

static size_t bytes_of(const struct trace *trace) {
    if (trace->event.kind != EVENT_SAMPLE)
        return 0;
    return trace->capacity * sizeof *trace->entries + trace->event.sample.stack_copy_bytes +
           trace->event.sample.access_count * sizeof *trace->accesses;
}

void outbox_put_trace(outbox *box, struct trace *trace) {
    bool calls_for_drain = (box->waiting_bytes += bytes_of(trace)) >= WAKING_BYTES;
    g_async_queue_push(box->waiting, trace);
    if (calls_for_drain)
        eventfd_write(box->attention_fd, 1);
}

void outbox_put_snapshot(outbox *box, pid_t pid, struct snapshot *taken) {
    struct trace *item = outbox_begin_trace(box, pid, pid, 0, taken);
    item->event = (struct event){.kind = EVENT_SNAPSHOT, .pid = pid, .time = taken->time};
    outbox_put_trace(box, item);
}

void outbox_put_exit(outbox *box, pid_t pid) {
    struct trace *item = outbox_begin_trace(box, pid, 0, 0, NULL);
    item->event = (struct event){.kind = EVENT_EXIT, .pid = pid, .time = monotonic_ns()};
    outbox_put_trace(box, item);
}

void outbox_count(outbox *box, enum tally tally, uint64_t amount) {
    box->tallies[tally] += amount;
}

uint64_t outbox_total(const outbox *box, enum tally tally) {
    return box->tallies[tally];
}

void outbox_count_pause(outbox *box, uint64_t pause) {
    outbox_count(box, TALLY_HOLDS, 1);
    outbox_count(box, TALLY_PAUSED, pause);
    outbox_count(box, TALLY_LONG_PAUSES, pause > box->settings->max_pause);
    uint64_t longest = box->longest_pause;
    while (longest < pause && !atomic_compare_exchange_weak(&box->longest_pause, &longest, pause))
        ;
}

static void count_reason(outbox *box, const char *prefix, const char *name, const char *detail) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&box->reasons_lock);
    for (size_t i = 0; i < box->reasons->count; i++) {
        struct reason *known = &box->reasons->items[i];
        if (known->prefix == prefix && known->name == name && known->detail == detail) {
            known->count++;
            return;
        }
    }
    reason_array_append(
        box->reasons,
        (struct reason){.prefix = prefix, .name = name, .detail = detail, .count = 1});
}

void outbox_count_link(outbox *box, const struct link *link) {
    outbox_count(box, TALLY_INSTRUCTIONS, link->instructions);
    outbox_count(box, TALLY_TRIALS, link->trial_time);
    count_reason(box, LINK_STOP_PREFIX, link_stop_name(link->stop), link->stop_detail);
}

void outbox_count_trace(outbox *box, const char *reason, const char *detail, bool is_complete) {
    count_reason(box, COUNTER_STOP_PREFIX, reason, detail);
    count_reason(box, COUNTER_TRACES, "", NULL);
    if (is_complete)
        count_reason(box, COUNTER_TRACES_COMPLETE, "", NULL);
}

static void emit_snapshot_once(outbox *box, const struct trace *trace, struct event_sink *sink) {
    void *pid = GUINT_TO_POINTER(trace->event.pid);
    void *serial = GSIZE_TO_POINTER(trace->snapshot->serial);
    if (g_hash_table_lookup(box->emitted_serials, pid) == serial)
        return;
    if (g_hash_table_size(box->emitted_serials) >= MOST_KNOWN_PROCESSES)
        g_hash_table_remove_all(box->emitted_serials);
    g_hash_table_insert(box->emitted_serials, pid, serial);
    snapshot_emit(trace->snapshot, trace->event.time, sink);
}

static void emit_next(outbox *box, struct event_sink *sink) {
    struct trace *trace = g_async_queue_pop(box->waiting);
    if (trace->snapshot && box->settings->reports_processes)
        emit_snapshot_once(box, trace, sink);
    if (trace->event.kind != EVENT_SNAPSHOT)
        emit(sink, &trace->event);
    box->waiting_bytes -= bytes_of(trace);
    clear_trace(trace);
    if (trace->capacity && g_async_queue_length(box->spares) < MOST_SPARES)
        g_async_queue_push_front(box->spares, trace);
    else
        free_trace(trace);
}

static void emit_reasons(outbox *box, struct event_sink *sink) {
    g_autoptr(reason_array) reasons = reason_array_new();
    g_mutex_lock(&box->reasons_lock);
    g_array_append_vals(&reasons->raw, box->reasons->items, box->reasons->count);
    g_array_set_size(&box->reasons->raw, 0);
    g_mutex_unlock(&box->reasons_lock);
    for (size_t i = 0; i < reasons->count; i++) {
        const struct reason *reason = &reasons->items[i];
        g_autofree char *name = g_strconcat(reason->prefix, reason->name,
                                            reason->detail ? ":" : NULL, reason->detail, NULL);
        emit_counter(sink, name, reason->count);
    }
}

void outbox_drain(outbox *box, struct event_sink *sink) {
    eventfd_t ignored;
    eventfd_read(box->attention_fd, &ignored);
    // Only what is there now, or busy holders could keep the loop here for ever.
    for (int count = g_async_queue_length(box->waiting); count > 0; count--)
        emit_next(box, sink);
    emit_reasons(box, sink);
    for (int i = 0; i < TALLY_COUNT; i++) {
        uint64_t total = box->tallies[i];
        if (total > box->reported[i])
            emit_counter(sink, tally_names[i], total - box->reported[i]);
        box->reported[i] = total;
    }
    uint64_t longest = atomic_exchange(&box->longest_pause, 0);
    if (longest)
        emit_counter(sink, "lookahead.pause_ns" COUNTER_MAXIMUM_SUFFIX, longest);
}
