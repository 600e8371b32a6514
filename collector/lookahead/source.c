// Look-ahead as a source of the record loop: its defaults, and what it tells the user.
#include "collector/source.h"

#include "collector/lookahead/conductor.h"
#include "collector/lookahead/holding/blind/blind.h"
#include "collector/lookahead/probe.h"
#include "core/log.h"

#include <inttypes.h>

enum {
    // The heap profile cares for the number of traces, and a service for its slowest requests.
    HEAP_PAUSE_US = 400,
    SERVICE_PAUSE_US = 1000,
    COMMAND_PAUSE_US = 4000,
    SHORTEST_PAUSE_US = 200,
    LONGEST_PAUSE_US = 100000,
    // A trace should span many requests of a server, and there should still be many traces.
    TRACE_COST_US = 12000,
    // With --loads, one in so many loads and stores is reported.
    LOADS_PERIOD = 8,
    // In auto mode, so many fruitless attempts before any branch send us on to the timer.
    FRUITLESS_ATTEMPTS = 20,
    FRUITLESS_SAMPLES = 400,
};

struct lookahead {
    struct source base;
    const struct fdotap_record_options *options;
    struct lookahead_settings settings;
    outbox *box;
    snapshots *processes;
    conductor *chained; // One of these two runs.
    blind_holder *blind;
};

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

static const char *const *unless_empty(const char *const *patterns) {
    return patterns && *patterns ? patterns : NULL;
}

static bool is_32_bit(const char *path) {
    g_autoptr(elf_file) program = NULL;
    fdotap_error_free(elf_file_open(path, &program));
    return program && program->header.e_ident[EI_CLASS] != ELFCLASS64;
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

    if (start && options->mode == FDOTAP_MODE_AUTO && is_32_bit(start->program))
        return error_new(FDOTAP_ERR_UNSUPPORTED, "the program is not 64-bit code");

    bool has_heap = options->flags & FDOTAP_RECORD_HEAP;
    uint64_t cost_us = MAX(has_heap ? 0 : TRACE_COST_US, 2 * pause_us);
    struct lookahead *self = g_new0(struct lookahead, 1);
    self->options = options;
    self->settings = (struct lookahead_settings){
        .share = options->overhead / 100,
        .max_pause = pause_us * UINT64_C(1000),
        .longest_cost = cost_us * 1000,
        .depth = options->lookahead_depth ?: INTERPRETER_MAX_BRANCHES,
        .access_period = access_period(options),
        // Allocations need every mapping and exit, and not only those that a trace meets.
        .reports_processes = !has_heap || options->flags & FDOTAP_RECORD_BLIND_STOP,
        .only_commands = unless_empty(options->only_commands),
        .only_binaries = unless_empty(options->only_binaries),
        .options = options,
        .is_filtered = unless_empty(options->only_commands) ||
                       unless_empty(options->only_binaries) || unless_empty(options->select),
    };
    self->base.reports_processes = self->settings.reports_processes;
    *ret = &self->base;
    return NULL;
}

static fdotap_error *check_target(const struct target *watched) {
    TRY(lookahead_probe());
    if (watched->kind == TARGET_MACHINE || watched->kind == TARGET_CGROUP)
        return NULL;
    g_autoptr(GArray) pids = target_processes(watched);
    return lookahead_probe_access(pids);
}

static fdotap_error *lookahead_open(struct source *source, const struct target *watched) {
    struct lookahead *self = (struct lookahead *)source;
    TRY(check_target(watched));
    TRY(outbox_new(&self->settings, &self->box));
    self->processes = snapshots_new(&self->settings);
    bool is_blind = self->options->flags & FDOTAP_RECORD_BLIND_STOP;
    if (is_blind)
        TRY(blind_holder_start(&self->settings, watched, self->box, self->processes, &self->blind));
    else
        TRY(conductor_start(&self->settings, watched, self->box, self->processes, &self->chained));

    int attention_fd = outbox_descriptor(self->box);
    g_array_append_val(source->descriptors, attention_fd);
    source->is_patient = self->settings.reports_processes && !is_blind;
    source->summary =
        g_strdup_printf("%spauses of up to %g ms, %g%% of CPU time", is_blind ? "blind " : "",
                        (double)self->settings.max_pause / 1e6, self->options->overhead);
    return NULL;
}

// Why no thread has given a trace, or NULL if some has or it is too early to say.
static fdotap_error *check_progress(const outbox *box) {
    static const struct {
        enum tally tally;
        uint64_t enough;
        const char *why;
    } causes[] = {
        {TALLY_DENIED, FRUITLESS_ATTEMPTS, "access to the program is denied"},
        {TALLY_FOREIGN, 1, "the program is not 64-bit code"},
        {TALLY_DEBUGGED, FRUITLESS_ATTEMPTS, "a debugger traces the program"},
        {TALLY_PARENT, FRUITLESS_SAMPLES, "a child's exit could interrupt another thread"},
        {TALLY_NO_RESOURCES, FRUITLESS_ATTEMPTS, "descriptors or locked memory have run out"},
        {TALLY_NOT_PREEMPTED, FRUITLESS_SAMPLES,
         "the program's threads cannot be preempted; they may have real-time priority"},
        {TALLY_OTHER_CPU, FRUITLESS_SAMPLES, "the program runs on CPUs that fdotap may not use"},
    };
    for (size_t i = 0; !outbox_total(box, TALLY_INSTRUCTIONS) && i < G_N_ELEMENTS(causes); i++)
        if (outbox_total(box, causes[i].tally) >= causes[i].enough)
            return error_new(FDOTAP_ERR_PERMISSION, "no thread can be held: %s", causes[i].why);
    return NULL;
}

static void lookahead_drain(struct source *source, struct event_sink *sink) {
    struct lookahead *self = (struct lookahead *)source;
    outbox_drain(self->box, sink);
    // A mode that was asked for goes on: a later process may well be held.
    if (self->options->mode == FDOTAP_MODE_AUTO)
        source->failure = check_progress(self->box);
}

// All that the loop does is counting our traces, unless it has allocations to follow too.
static void lookahead_charge(struct source *source, uint64_t nanoseconds) {
    struct lookahead *self = (struct lookahead *)source;
    if (self->chained && self->settings.reports_processes)
        conductor_add_overhead(self->chained, nanoseconds);
}

static void warn_of_gaps(const outbox *box) {
    static const struct {
        enum tally tally;
        const char *what;
    } gaps[] = {
        {TALLY_DENIED, "threads to which access is denied"},
        {TALLY_FOREIGN, "threads of 32-bit code"},
        {TALLY_DEBUGGED, "threads that a debugger traces"},
        {TALLY_PARENT, "threads at times when a child's exit could have interrupted a sibling"},
        {TALLY_NO_RESOURCES, "threads for want of descriptors or locked memory"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(gaps); i++)
        if (outbox_total(box, gaps[i].tally))
            log_warning("look-ahead skipped %s", gaps[i].what);
    if (outbox_total(box, TALLY_NO_BREAKPOINT) > outbox_total(box, TALLY_HOLDS) / 10)
        log_warning("hardware breakpoints were refused, perhaps because a debugger has all four, "
                    "so code just after a system call is counted too little");
    uint64_t in_calls = outbox_total(box, TALLY_IN_SYSTEM_CALL);
    if (in_calls)
        log_warning("%" PRIu64 " of %" PRIu64 " stops came during a system call, and may have cut "
                    "a large read or write short",
                    in_calls, outbox_total(box, TALLY_HOLDS));
}

static void stop_threads(struct lookahead *self) {
    g_clear_pointer(&self->chained, conductor_stop);
    g_clear_pointer(&self->blind, blind_holder_stop);
}

static void lookahead_stop(struct source *source, struct event_sink *sink) {
    struct lookahead *self = (struct lookahead *)source;
    stop_threads(self);
    outbox_drain(self->box, sink);
    warn_of_gaps(self->box);
    if (self->options->mode != FDOTAP_MODE_AUTO)
        log_survived(check_progress(self->box));
}

static void lookahead_destroy(struct source *source) {
    struct lookahead *self = (struct lookahead *)source;
    stop_threads(self);
    g_clear_pointer(&self->box, outbox_free);
    g_clear_pointer(&self->processes, snapshots_free);
    g_free(self);
}

const struct source_type lookahead_source = {
    .name = "lookahead",
    .create = lookahead_create,
    .open = lookahead_open,
    .drain = lookahead_drain,
    .charge = lookahead_charge,
    .stop = lookahead_stop,
    .destroy = lookahead_destroy,
};
