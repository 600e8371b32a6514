// Look-ahead as a source of the record loop: its defaults, its holders and what it tells the user.
#include "collector/source.h"

#include "collector/lookahead/hold.h"
#include "collector/lookahead/holder.h"
#include "collector/lookahead/interpreter/interpreter.h"
#include "collector/lookahead/suspension.h"
#include "collector/lookahead/switches.h"
#include "collector/lookahead/windows.h"
#include "core/fd.h"
#include "core/log.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/eventfd.h>
#include <sys/resource.h>

// The heap profile cares for the number of traces, and a service for its slowest requests.
#define HEAP_PAUSE_US 400
#define SERVICE_PAUSE_US 1000
#define COMMAND_PAUSE_US 4000
#define SHORTEST_PAUSE_US 200
#define LONGEST_PAUSE_US 100000
// With --loads, one in so many loads and stores is reported.
#define LOADS_PERIOD 8
// The timer ticks once for each such amount of earned pause. A tick costs up to 20 us on a virtual
// machine, but a process that ends before its first one is never seen.
#define EARNED_PER_TICK_NS 125000
#define SHORTEST_TICK_NS 250000
// In auto mode, so many fruitless attempts before any branch send us on to the timer.
#define FRUITLESS_ATTEMPTS 20
#define HOUSEKEEPING_NS UINT64_C(2000000000)
// Should a real-time holder ever spin this long, the kernel ends us and so frees its CPU.
#define REAL_TIME_LIMIT_US 2000000

struct lookahead {
    struct source base;
    const struct fdotap_record_options *options;
    struct tracer_settings settings;
    struct selection *selection;
    struct tracer *tracer;
    event_set *rings;
    struct windows *windows;
    GPtrArray *holders;
    int stop_fd;
    uint64_t next_housekeeping;
    bool has_limited_real_time, guards_suspension;
};

static void destroy_holder(void *holder) {
    ((struct holder *)holder)->destroy(holder);
}

static uint32_t access_period(const struct fdotap_record_options *options) {
    if (options->flags & FDOTAP_RECORD_HEAP)
        return 1; // Few blocks are sampled, so every access to one is evidence.
    return options->flags & FDOTAP_RECORD_LOADS ? LOADS_PERIOD : 0;
}

static uint32_t default_pause_us(const struct fdotap_record_options *options) {
    if (options->flags & FDOTAP_RECORD_HEAP)
        return HEAP_PAUSE_US;
    return options->command ? COMMAND_PAUSE_US : SERVICE_PAUSE_US;
}

static fdotap_error *lookahead_create(const struct fdotap_record_options *options,
                                      struct launch *start, struct source **ret) {
    uint32_t pause_us = options->max_pause_us ?: default_pause_us(options);
    if (pause_us < SHORTEST_PAUSE_US || pause_us > LONGEST_PAUSE_US)
        return error_new(FDOTAP_ERR_USAGE, "the longest pause must be from %d to %d microseconds",
                         SHORTEST_PAUSE_US, LONGEST_PAUSE_US);
    if (options->lookahead_depth > INTERPRETER_MAX_BRANCHES)
        return error_new(FDOTAP_ERR_USAGE, "the depth of a trace must be at most %d branches",
                         INTERPRETER_MAX_BRANCHES);

    struct lookahead *self = g_new(struct lookahead, 1);
    *self = (struct lookahead){
        .options = options,
        .settings =
            {
                .share = options->overhead / 100,
                .max_pause = pause_us * UINT64_C(1000),
                .depth = options->lookahead_depth ?: INTERPRETER_MAX_BRANCHES,
                .access_period = access_period(options),
            },
        .selection = selection_new(options->only_commands, options->only_binaries),
        .holders = g_ptr_array_new_with_free_func(destroy_holder),
        .stop_fd = -1,
    };
    *ret = &self->base;
    return NULL;
}

static fdotap_error *check_target(const struct lookahead *self, const struct target *watched) {
    if (!interpreter_is_available())
        return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                         "look-ahead has no interpreter for this architecture"),
                               "use --mode hardware or --mode timer");
    bool is_wide = watched->kind == TARGET_MACHINE || watched->kind == TARGET_CGROUP;
    if (is_wide && !selection_has_filters(self->selection))
        return error_with_hint(error_new(FDOTAP_ERR_USAGE,
                                         "on a machine or a cgroup, look-ahead holds only the "
                                         "programs that a filter names"),
                               "add --only-command PATTERN or --only-binary PATTERN");
    g_autoptr(GArray) pids =
        is_wide ? g_array_new(FALSE, FALSE, sizeof(pid_t)) : target_processes(watched);
    return hold_probe(pids);
}

static fdotap_error *add_preempting_holders(struct lookahead *self, const struct target *watched) {
    // A period of its own for each run, so that no program's rhythm matches it twice.
    double period = MAX(EARNED_PER_TICK_NS / self->settings.share, SHORTEST_TICK_NS) *
                    g_random_double_range(0.95, 1.05);
    TRY(switches_open(watched, (uint64_t)period, selection_has_filters(self->selection),
                      &self->rings));
    // A command's events are inherited, which makes them cheap, and without them we would lose the
    // daemons that it starts. Those of a machine or a cgroup are not on the threads.
    struct source *watch = watched->kind == TARGET_PROCESSES ? self->base.watch : NULL;
    TRY(windows_new(self->tracer, self->rings, watch, &self->windows));
    int timer_fd = windows_descriptor(self->windows);
    g_array_append_val(self->base.descriptors, timer_fd);
    for (size_t i = 0; i < self->rings->ring_count; i++)
        g_ptr_array_add(self->holders,
                        preempting_holder_new(self->tracer, self->rings, i, self->windows));
    return NULL;
}

static fdotap_error *ensure_threads(struct lookahead *self) {
    for (unsigned i = 0; i < self->holders->len; i++)
        TRY(holder_ensure_thread(self->holders->pdata[i], self->stop_fd));
    return NULL;
}

static bool change_real_time_limit(rlim_t from, rlim_t to) {
    struct rlimit limit;
    return getrlimit(RLIMIT_RTTIME, &limit) == 0 && limit.rlim_cur == from &&
           setrlimit(RLIMIT_RTTIME, &(struct rlimit){to, limit.rlim_max}) == 0;
}

static fdotap_error *lookahead_open(struct source *source, const struct target *watched) {
    struct lookahead *self = (struct lookahead *)source;
    TRY(check_target(self, watched));
    TRY(tracer_new(&self->settings, self->selection, &self->tracer));
    if ((self->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_from_errno(errno, "cannot make an eventfd");

    bool is_blind = self->options->flags & FDOTAP_RECORD_BLIND_STOP;
    if (is_blind)
        g_ptr_array_add(self->holders, blind_holder_new(self->tracer, watched));
    else
        TRY(add_preempting_holders(self, watched));
    self->has_limited_real_time = change_real_time_limit(RLIM_INFINITY, REAL_TIME_LIMIT_US);
    suspension_guard_begin();
    self->guards_suspension = true;
    TRY(ensure_threads(self));

    g_array_append_val(source->descriptors, self->tracer->attention_fd);
    source->reports_processes = is_blind;
    source->is_patient = !is_blind;
    source->summary =
        g_strdup_printf("%spauses of up to %g ms, %g%% of CPU time", is_blind ? "blind " : "",
                        (double)self->settings.max_pause / 1e6, self->options->overhead);
    return NULL;
}

static void lookahead_observe(struct source *source, const struct event *event) {
    selection_observe(((struct lookahead *)source)->selection, event);
}

// Why no thread has given a trace, or NULL if some has or it is too early to say.
static fdotap_error *check_progress(const struct tracer *tracer) {
    const _Atomic uint64_t *tallies = tracer->tallies;
    if (tallies[TALLY_BRANCHES])
        return NULL;
    const char *why = NULL;
    if (tallies[TALLY_REFUSED] >= FRUITLESS_ATTEMPTS)
        why = tallies[TALLY_THREADS_DEBUGGED]  ? "a debugger traces the program"
              : tallies[TALLY_THREADS_PARENT]  ? "a child's exit could interrupt another thread"
              : tallies[TALLY_THREADS_FOREIGN] ? "the program is not 64-bit code"
                                               : "ptrace access to the program is denied";
    else if (tallies[TALLY_UNREADABLE] >= FRUITLESS_ATTEMPTS)
        why = "the program's memory cannot be read";
    else if (tallies[TALLY_NOT_PREEMPTED] >= 20 * FRUITLESS_ATTEMPTS)
        why = "the program's threads cannot be preempted; they may have real-time priority, or "
              "CPUs that fdotap may not use";
    return why ? error_new(FDOTAP_ERR_PERMISSION, "no thread can be held: %s", why) : NULL;
}

static void emit_all(struct lookahead *self, struct event_sink *sink) {
    for (unsigned i = 0; i < self->holders->len; i++) {
        struct holder *holder = self->holders->pdata[i];
        if (holder->drain)
            holder->drain(holder, sink);
    }
    if (self->windows)
        windows_count_gap(self->windows);
    tracer_drain(self->tracer, sink);
}

static void lookahead_drain(struct source *source, struct event_sink *sink) {
    struct lookahead *self = (struct lookahead *)source;
    eventfd_t ignored;
    eventfd_read(self->tracer->attention_fd, &ignored);
    source->failure = ensure_threads(self);
    if (self->windows)
        windows_advance(self->windows);
    emit_all(self, sink);
    // A mode that was asked for goes on: a later process may well be held.
    if (!source->failure && self->options->mode == FDOTAP_MODE_AUTO)
        source->failure = check_progress(self->tracer);

    uint64_t now = monotonic_ns();
    if (now >= self->next_housekeeping) {
        self->next_housekeeping = now + HOUSEKEEPING_NS;
        budget_forget_idle(self->tracer->budget, now);
        selection_forget_ended(self->selection);
    }
}

static void join_holders(struct lookahead *self) {
    if (self->stop_fd >= 0)
        eventfd_write(self->stop_fd, 1);
    for (unsigned i = 0; i < self->holders->len; i++)
        holder_join(self->holders->pdata[i]);
}

static void warn_of_gaps(const struct tracer *tracer) {
    static const struct {
        enum tally tally;
        const char *what;
    } gaps[] = {
        {TALLY_THREADS_DEBUGGED, "that a debugger traces"},
        {TALLY_THREADS_DENIED, "to which ptrace access is denied"},
        {TALLY_THREADS_PARENT,
         "at times when a child's exit could have interrupted another thread"},
        {TALLY_THREADS_FOREIGN, "of 32-bit code"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++) {
        uint64_t count = tracer->tallies[gaps[i].tally];
        if (count)
            log_warning("look-ahead skipped %" PRIu64 " thread%s %s", count, count == 1 ? "" : "s",
                        gaps[i].what);
    }
    uint64_t in_calls = tracer->tallies[TALLY_IN_SYSTEM_CALL];
    if (in_calls)
        log_warning("%" PRIu64 " of %" PRIu64 " stops came during a system call, and may have cut "
                    "a large read or write short",
                    in_calls, (uint64_t)tracer->tallies[TALLY_HOLDS]);
}

static void lookahead_stop(struct source *source, struct event_sink *sink) {
    struct lookahead *self = (struct lookahead *)source;
    join_holders(self);
    g_clear_pointer(&self->rings, event_set_free);
    emit_all(self, sink);
    warn_of_gaps(self->tracer);
    if (self->options->mode != FDOTAP_MODE_AUTO)
        log_survived(check_progress(self->tracer));
}

static void lookahead_destroy(struct source *source) {
    struct lookahead *self = (struct lookahead *)source;
    join_holders(self);
    if (self->guards_suspension)
        suspension_guard_end();
    if (self->has_limited_real_time)
        change_real_time_limit(REAL_TIME_LIMIT_US, RLIM_INFINITY);
    g_ptr_array_unref(self->holders);
    g_clear_pointer(&self->windows, windows_free);
    g_clear_pointer(&self->rings, event_set_free);
    g_clear_pointer(&self->tracer, tracer_free);
    selection_free(self->selection);
    fd_clear(&self->stop_fd);
    g_free(self);
}

const struct source_type lookahead_source = {
    .name = "lookahead",
    .create = lookahead_create,
    .open = lookahead_open,
    .observe = lookahead_observe,
    .drain = lookahead_drain,
    .stop = lookahead_stop,
    .destroy = lookahead_destroy,
};
