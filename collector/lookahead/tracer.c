#include "collector/lookahead/tracer.h"

#include "collector/lookahead/child_signal.h"
#include "collector/lookahead/hold.h"
#include "collector/lookahead/interpreter/interpreter.h"
#include "collector/lookahead/suspension.h"
#include "collector/source.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#define FIRST_MARGIN 0.15
#define LEAST_MARGIN 0.05
#define GREATEST_MARGIN 0.3
// With this much queued the loop is woken, and with this much no more traces are taken.
#define WAKING_BYTES (4 << 20)
#define MOST_QUEUED_BYTES (64 << 20)
// How fast the program is taken to run, since nothing here can count its instructions.
#define NATIVE_INSTRUCTIONS_PER_NS 4.0

static const char *const tally_names[TALLY_COUNT] = {
    [TALLY_CPU_TIME] = "lookahead.cpu_ns",
    [TALLY_UNLOGGED] = "lookahead.unlogged_ns",
    [TALLY_PAUSED] = COUNTER_PAUSED,
    [TALLY_HOLDS] = "lookahead.holds",
    [TALLY_LONG_PAUSES] = "lookahead.pauses_over_cap",
    [TALLY_INSTRUCTIONS] = "lookahead.instructions",
    [TALLY_INTERPRETING] = "lookahead.interpreting_ns",
    [TALLY_IN_SYSTEM_CALL] = "lookahead.stops_in_system_call",
    [TALLY_RESTARTED] = "lookahead.restarted_system_calls",
    [TALLY_NOT_PREEMPTED] = "lookahead.skipped_samples.not_preempted",
    [TALLY_RAN_AGAIN] = "lookahead.skipped_samples.ran_again",
    [TALLY_DIVERTED] = "lookahead.skipped_samples.signal",
    [TALLY_GONE] = "lookahead.skipped_samples.exited",
    [TALLY_BACKLOG] = "lookahead.skipped_samples.backlog",
    [TALLY_REFUSED] = "lookahead.skipped_samples.refused",
    [TALLY_THREADS_DEBUGGED] = "lookahead.skipped_threads.debugger",
    [TALLY_THREADS_DENIED] = "lookahead.skipped_threads.denied",
    [TALLY_THREADS_FOREIGN] = "lookahead.skipped_threads.foreign",
    [TALLY_THREADS_PARENT] = "lookahead.skipped_threads.child_signal",
};

struct queued_trace {
    struct event event; // Its arrays follow this struct.
    size_t capacity;
    enum trace_stop stop;
    const char *stop_detail;
    bool is_complete, is_usable;
};

static void free_interpreter(void *interpreter) {
    interpreter_free(interpreter);
}

static void add_interpreter(struct tracer *tracer) {
    struct interpreter *interpreter = interpreter_new();
    g_async_queue_push(tracer->interpreters, interpreter);
    g_async_queue_push(tracer->idle_interpreters, interpreter);
}

fdotap_error *tracer_new(const struct tracer_settings *settings, struct selection *selection,
                         struct tracer **ret) {
    int attention_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (attention_fd < 0)
        return error_from_errno(errno, "cannot make an eventfd");
    struct tracer *tracer = g_new(struct tracer, 1);
    *tracer = (struct tracer){
        .settings = *settings,
        .budget = budget_new(settings->share, settings->max_pause),
        .selection = selection,
        .margin = FIRST_MARGIN,
        .attention_fd = attention_fd,
        .interpreters = g_async_queue_new_full(free_interpreter),
        .idle_interpreters = g_async_queue_new(),
        .traces = g_async_queue_new_full(g_free),
        .spare_buffers = g_async_queue_new_full(g_free),
    };
    add_interpreter(tracer);
    *ret = tracer;
    return NULL;
}

void tracer_free(struct tracer *tracer) {
    budget_free(tracer->budget);
    close(tracer->attention_fd);
    g_async_queue_unref(tracer->idle_interpreters);
    g_async_queue_unref(tracer->interpreters);
    g_async_queue_unref(tracer->traces);
    g_async_queue_unref(tracer->spare_buffers);
    g_free(tracer);
}

void tracer_earn(struct tracer *tracer, struct purse *purse, pid_t tid, uint64_t ns, uint64_t now) {
    tracer->tallies[TALLY_CPU_TIME] += ns;
    budget_earn(tracer->budget, purse, tid, ns, now);
}

static uint64_t access_weight(const struct trace *trace, uint64_t cpu_time) {
    // A string instruction is one instruction, but takes as long as its many accesses.
    uint64_t work = MAX(trace->instructions, 2 * trace->access_count * trace->access_weight);
    double stands_for = (double)cpu_time * NATIVE_INSTRUCTIONS_PER_NS / (double)MAX(work, 1);
    return (uint64_t)((double)trace->access_weight * MAX(stands_for, 1));
}

// Buffers are used again, because faulting in fresh pages can cost a third as much as the trace.
static struct queued_trace *take_buffer(struct tracer *tracer, size_t size) {
    struct queued_trace *buffer = g_async_queue_try_pop(tracer->spare_buffers);
    if (buffer && buffer->capacity >= size)
        return buffer;
    g_free(buffer);
    buffer = g_malloc(size + size / 2);
    buffer->capacity = size + size / 2;
    return buffer;
}

static void enqueue(struct tracer *tracer, const struct attempt *attempt, const struct trace *trace,
                    uint64_t time) {
    size_t branch_bytes = trace->branch_count * sizeof *trace->branches;
    size_t access_bytes = trace->access_count * sizeof *trace->accesses;
    size_t size = sizeof(struct queued_trace) + branch_bytes + access_bytes;
    struct queued_trace *queued = take_buffer(tracer, size);
    char *branches = (char *)(queued + 1), *accesses = branches + branch_bytes;
    if (branch_bytes)
        memcpy(branches, trace->branches, branch_bytes);
    if (access_bytes)
        memcpy(accesses, trace->accesses, access_bytes);

    struct sample_event sample = {
        .event_name = "lookahead",
        .mode = RECORDED_LOOKAHEAD,
        .ip = trace->start_ip,
        .period = attempt->purse->unsampled,
        .branches = (struct branch_entry *)branches,
        .branch_count = trace->branch_count,
        .accesses = (struct data_access *)accesses,
        .access_count = trace->access_count,
        .access_weight = access_weight(trace, attempt->purse->unsampled),
    };
    attempt->purse->unsampled = 0;
    *queued = (struct queued_trace){
        .event = {EVENT_SAMPLE, (uint32_t)attempt->pid, (uint32_t)attempt->tid, time,
                  .sample = sample},
        .capacity = queued->capacity,
        .stop = trace->stop,
        .stop_detail = trace->stop_detail,
        .is_complete = trace_is_complete(trace),
        .is_usable = trace_is_usable(trace),
    };
    tracer->tallies[TALLY_BRANCHES] += trace->branch_count;
    tracer->tallies[TALLY_UNREADABLE] += trace->stop == STOP_UNREADABLE;
    tracer->tallies[TALLY_INSTRUCTIONS] += trace->instructions;
    bool calls_for_drain = (tracer->queued_bytes += queued->capacity) >= WAKING_BYTES;
    g_async_queue_push(tracer->traces, queued);
    if (calls_for_drain)
        eventfd_write(tracer->attention_fd, 1);
}

static void refuse(struct tracer *tracer, pid_t tid, enum tally why) {
    tracer->tallies[TALLY_REFUSED]++;
    if (budget_put_off(tracer->budget, tid, monotonic_ns()))
        tracer->tallies[why]++;
}

static void count_failure_to_attach(struct tracer *tracer, const struct attempt *attempt) {
    // If it has run, it has most likely died, and a sibling's exec may have taken over its id.
    pid_t tid = attempt->tid;
    bool is_gone = errno == ESRCH || (attempt->last_ran && attempt->last_ran(attempt));
    pid_t other = is_gone ? -1 : hold_tracer_of(tid);
    if (other < 0)
        tracer->tallies[TALLY_GONE]++;
    else
        refuse(tracer, tid, other ? TALLY_THREADS_DEBUGGED : TALLY_THREADS_DENIED);
}

static void count_pause(struct tracer *tracer, uint64_t pause) {
    tracer->tallies[TALLY_HOLDS]++;
    tracer->tallies[TALLY_PAUSED] += pause;
    tracer->tallies[TALLY_LONG_PAUSES] += pause > tracer->settings.max_pause;
    uint64_t longest = tracer->longest_pause;
    while (longest < pause &&
           !atomic_compare_exchange_weak(&tracer->longest_pause, &longest, pause))
        ;
}

// The margin settles where about one pause in a hundred overruns.
static void adjust_margin(struct tracer *tracer, bool has_overrun) {
    double margin = tracer->margin * (has_overrun ? 1.2 : 0.998);
    tracer->margin = CLAMP(margin, LEAST_MARGIN, GREATEST_MARGIN);
}

static bool has_run(struct tracer *tracer, const struct attempt *attempt) {
    bool has = attempt->last_ran && attempt->last_ran(attempt);
    if (has)
        tracer->tallies[TALLY_RAN_AGAIN]++;
    return has;
}

// The thread needs a CPU in order to stop. It would have waited for one without us too.
static uint64_t time_in_run_queue(const struct attempt *attempt, uint64_t asked, uint64_t stopped) {
    uint64_t ran = attempt->last_ran ? attempt->last_ran(attempt) : stopped;
    return ran > asked && ran <= stopped ? ran - asked : 0;
}

static void run_ahead(struct tracer *tracer, struct interpreter *interpreter, pid_t pid,
                      uint64_t deadline, struct trace *ret) {
    const struct tracer_settings *settings = &tracer->settings;
    struct trace_request request = {
        .pid = pid,
        .max_branches = settings->depth,
        .deadline = deadline,
        .access_period = settings->access_period,
    };
    uint64_t start = monotonic_ns();
    interpreter_run(interpreter, &request, ret);
    tracer->tallies[TALLY_INTERPRETING] += monotonic_ns() - start;
}

static bool take_with(struct tracer *tracer, struct interpreter *interpreter,
                      const struct attempt *attempt) {
    if (child_signal_could_interrupt(attempt->pid, attempt->tid)) {
        refuse(tracer, attempt->tid, TALLY_THREADS_PARENT);
        return true;
    }
    uint64_t allowed = budget_pause_for(tracer->budget, attempt->tid);
    if (has_run(tracer, attempt))
        return true;
    struct hold hold;
    if (!hold_attach(&hold, attempt->tid)) {
        count_failure_to_attach(tracer, attempt);
        return true;
    }
    uint64_t asked = monotonic_ns();
    // Attaching takes microseconds and may sleep. Nothing must come between this and the stop.
    if (has_run(tracer, attempt))
        return false;
    enum hold_stop stop = hold_stop(&hold);
    if (stop == HOLD_GONE) {
        tracer->tallies[TALLY_GONE]++;
        return false;
    }

    uint64_t stopped = monotonic_ns();
    uint64_t pause_start = attempt->since + time_in_run_queue(attempt, asked, stopped);
    enum capture_result captured = interpreter_capture(interpreter, attempt->tid);
    if (captured == CAPTURE_IN_SYSTEM_CALL) {
        tracer->tallies[TALLY_IN_SYSTEM_CALL]++;
        tracer->tallies[TALLY_RESTARTED] += hold_restart_system_call(&hold);
    }
    struct trace trace;
    bool is_traced = stop == HOLD_STOPPED && captured == CAPTURE_OK &&
                     (!attempt->is_wanted || attempt->is_wanted(attempt));
    if (is_traced)
        run_ahead(tracer, interpreter, attempt->pid,
                  pause_start + allowed - (uint64_t)((double)allowed * tracer->margin), &trace);
    // The thread may take our CPU inside the call that lets it go, so the clock is read first.
    uint64_t pause = monotonic_ns() - pause_start, worked = thread_cpu_ns();
    bool is_released = hold_release(&hold);
    pause += thread_cpu_ns() - worked;

    count_pause(tracer, pause);
    adjust_margin(tracer, pause > allowed);
    worked = thread_cpu_ns();
    if (!is_released)
        tracer->tallies[TALLY_GONE]++;
    else if (is_traced)
        enqueue(tracer, attempt, &trace, stopped);
    else if (stop == HOLD_DIVERTED)
        tracer->tallies[TALLY_DIVERTED]++;
    else if (captured == CAPTURE_FOREIGN)
        refuse(tracer, attempt->tid, TALLY_THREADS_FOREIGN);
    budget_spend(tracer->budget, attempt->purse, attempt->tid, pause + thread_cpu_ns() - worked,
                 stopped);
    return is_released;
}

bool tracer_take(struct tracer *tracer, const struct attempt *attempt) {
    if (tracer->queued_bytes >= MOST_QUEUED_BYTES) {
        tracer->tallies[TALLY_BACKLOG]++;
        return true;
    }
    struct interpreter *interpreter = g_async_queue_try_pop(tracer->idle_interpreters);
    if (!interpreter) { // Making one takes too long for the thread that waits now.
        add_interpreter(tracer);
        return true;
    }
    bool is_released = true;
    if (suspension_defer()) {
        is_released = take_with(tracer, interpreter, attempt);
        suspension_allow();
    }
    g_async_queue_push_front(tracer->idle_interpreters, interpreter);
    return is_released;
}

static void emit_trace(const struct queued_trace *queued, struct event_sink *sink) {
    g_autofree char *reason =
        g_strconcat(COUNTER_STOP_PREFIX, trace_stop_name(queued->stop),
                    queued->stop_detail ? ":" : NULL, queued->stop_detail, NULL);
    emit_counter(sink, reason, 1);
    emit_counter(sink, COUNTER_TRACES, 1);
    emit_counter(sink, COUNTER_TRACES_COMPLETE, queued->is_complete);
    if (queued->is_usable)
        emit(sink, &queued->event);
}

void tracer_drain(struct tracer *tracer, struct event_sink *sink) {
    // Only what is there now, or busy holders could keep the loop here for ever.
    for (int count = g_async_queue_length(tracer->traces); count > 0; count--) {
        struct queued_trace *queued = g_async_queue_pop(tracer->traces);
        emit_trace(queued, sink);
        tracer->queued_bytes -= queued->capacity;
        g_async_queue_push_front(tracer->spare_buffers, queued);
    }
    for (int i = 0; i < TALLY_COUNT; i++) {
        uint64_t total = tracer->tallies[i];
        if (tally_names[i] && total > tracer->reported[i])
            emit_counter(sink, tally_names[i], total - tracer->reported[i]);
        tracer->reported[i] = total;
    }
    uint64_t longest = atomic_exchange(&tracer->longest_pause, 0);
    if (longest)
        emit_counter(sink, "lookahead.pause_ns" COUNTER_MAXIMUM_SUFFIX, longest);
}
