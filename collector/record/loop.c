// The record loop: sources -> ordering -> set-id watch -> label tracker -> filter -> [perf.data] ->
// [health] -> label router -> aggregators -> saver.
#include "collector/aggregate/ordering.h"
#include "collector/filter.h"
#include "collector/record/health.h"
#include "collector/record/label_tracker.h"
#include "collector/record/options.h"
#include "collector/record/perf_data_writer.h"
#include "collector/record/run_facts.h"
#include "collector/record/saver.h"
#include "collector/record/set_id.h"
#include "collector/record/shortfall.h"
#include "collector/record/sources.h"
#include "collector/record/stopper.h"
#include "collector/system/kernel_version.h"
#include "core/binary_cache.h"
#include "core/clock.h"
#include "core/labelled.h"
#include "core/log.h"
#include "core/options.h"
#include "core/output.h"

#include <inttypes.h>
#include <poll.h>

enum {
    IDLE_WAIT_MS = 100,
    // Each wake-up finds the caches cold, so few large batches cost far less than many small ones.
    PATIENT_WAIT_MS = 1000,
    // Events wait for a round, which gives a source's other threads this long to hand theirs in.
    ROUND_MS = 10,
    // The least time between two passes, however many processes wake us.
    PASS_GAP_US = 2000,
    ORDERING_MEMORY = 64 << 20,
};

// The least time between two fresh attachments.
#define ATTACH_INTERVAL_NS UINT64_C(250000000)

typedef struct recorder {
    struct event_sink intake;
    struct fdotap_record_options options;
    char *cache_directory, *labels;
    health *metrics;
    saver *saved;
    label_router *counts;
    perf_data_writer *raw;
    filter *wanted;
    label_tracker *tracker;
    set_id_watch *set_id;
    ordering *order;
    sources *all;
    target *watched;
    struct binary_id command_id; // Its size is 0 unless the command is an ELF file.
    struct run_facts facts;
    enum recording_mode modes; // Of the sources before the present ones.
    uint64_t start, last_take, last_round, next_attach;
    uint64_t seconds_shown, cpu_time_charged;
    // Still to go until the newest exec or mapping has reached the aggregator.
    unsigned prompt_rounds;
} recorder;

static void recorder_clear(recorder *self) {
    sources_free(self->all);
    target_free(self->watched);
    ordering_free(self->order);
    set_id_watch_free(self->set_id);
    label_tracker_free(self->tracker);
    filter_free(self->wanted);
    perf_data_writer_free(self->raw);
    label_router_free(self->counts);
    saver_free(self->saved);
    health_free(self->metrics);
    g_free(self->cache_directory);
    g_free(self->labels);
    run_facts_deinit(&self->facts);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(recorder, recorder_clear)

static void take_event(struct event_sink *sink, const struct event *event) {
    recorder *self = (recorder *)sink;
    run_facts_take(&self->facts, event);
    if (sources_keep_order(self->all)) { // Copying long traces would cost a third of counting them.
        ordering_flush(self->order);
        emit(set_id_watch_sink(self->set_id), event);
        return;
    }
    if ((event->kind == EVENT_MAPPING && event->mapping.is_code) ||
        (event->kind == EVENT_NAME && event->name.is_exec))
        self->prompt_rounds = 2;
    if (event->kind == EVENT_FORK && event->fork.parent_pid != event->pid &&
        self->watched->kind == TARGET_COMMAND)
        target_adopt(self->watched, (pid_t)event->pid, event->time);
    emit(ordering_sink(self->order), event);
}

static fdotap_error *open_pipeline(recorder *self) {
    const struct fdotap_record_options *options = &self->options;
    TRY(labels_parse(options->labels, &self->labels));
    self->cache_directory = g_strdup(options->cache_directory) ?: binary_cache_directory();
    struct aggregator_options counting = {
        .is_live = true,
        .cache_directory = self->cache_directory,
        .cache_limit = options->cache_limit,
    };
    self->counts = label_router_new(&counting, self->labels);
    TRY(health_new(options->metrics, label_router_sink(self->counts), &self->metrics));
    TRY(saver_new(options, self->metrics, &self->saved));
    struct event_sink *sink = health_sink(self->metrics);
    if (options->perf_data) {
        TRY(perf_data_writer_open(options->perf_data, sink, &self->raw));
        sink = perf_data_writer_sink(self->raw);
    }
    self->wanted = filter_new(options->only_commands, options->only_binaries, sink);
    self->tracker =
        label_tracker_new(options, self->labels, self->counts, filter_sink(self->wanted));
    self->set_id = set_id_watch_new(label_tracker_sink(self->tracker));
    self->order = ordering_new(set_id_watch_sink(self->set_id), ORDERING_MEMORY);
    return NULL;
}

static fdotap_error *protect_program(const char *program, const char *path) {
    if (!path || !paths_collide(program, path))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s is the program to record", path),
                           "name another file for the output");
}

static struct binary_id id_of_program(const char *program) {
    g_autoptr(elf_file) file = NULL;
    g_autoptr(fdotap_error) is_script = elf_file_open(program, &file);
    return is_script ? (struct binary_id){0} : elf_file_id(file);
}

static fdotap_error *offer_timer(fdotap_error *err, const struct fdotap_record_options *options) {
    if (!err || options->mode != FDOTAP_MODE_AUTO || !options->branch_filter)
        return err;
    g_autofree char *hint = g_steal_pointer(&err->hint);
    return error_with_hint(err,
                           "%s%sthe timer was not tried, because -b, -j and --gcov ask for "
                           "branches; --gcov takes --mode timer, at the risk of slower code",
                           hint ?: "", hint ? "; " : "");
}

static fdotap_error *start(recorder *self) {
    const struct fdotap_record_options *options = &self->options;
    TRY(kernel_version_check());
    g_autoptr(launch) command = NULL;
    if (options->command) {
        TRY(launch_new(options->command[0], &command));
        TRY(protect_program(command->program, options->output));
        TRY(protect_program(command->program, options->perf_data));
        TRY(protect_program(command->program, options->metrics));
        self->command_id = id_of_program(command->program);
    }
    TRY(open_pipeline(self));
    TRY(sources_create(options, command, &self->all));
    TRY(target_open(options, command, &self->watched));
    TRY(offer_timer(sources_open(self->all, self->watched), options));
    TRY(health_start(self->metrics));
    run_facts_begin(&self->facts, options, self->watched);
    self->start = self->last_take = self->last_round = monotonic_ns();
    return target_release(self->watched);
}

static double elapsed_seconds(const recorder *self) {
    return (double)(monotonic_ns() - self->start) / 1e9;
}

static fdotap_recording *take_counts(recorder *self, uint64_t now, bool is_last) {
    struct stretch stretch = {.modes = self->modes | sources_modes(self->all),
                              .duration = now - self->last_take,
                              .is_last = is_last};
    fdotap_recording *interval = label_router_take(self->counts, &stretch);
    g_autoptr(GPtrArray) parts = recording_parts(interval);
    for (size_t i = 0; self->command_id.size && i < parts->len; i++)
        recording_mark_command(parts->pdata[i], &self->command_id);
    self->last_take = now;
    return interval;
}

static int wait_ms(const recorder *self) {
    bool is_patient = sources_are_patient(self->all) &&
                      !run_facts_suspect_closed_program(&self->facts, self->watched);
    double longest = is_patient ? PATIENT_WAIT_MS : IDLE_WAIT_MS;
    if (self->prompt_rounds)
        longest = ROUND_MS;
    double now = elapsed_seconds(self);
    // A round just before a save lets the newest samples into it.
    double wait = CLAMP((saver_next_due(self->saved) - now) * 1000 - ROUND_MS, ROUND_MS, longest);
    if (self->options.duration)
        wait = CLAMP((self->options.duration - now) * 1000 + 1, 0, wait);
    return (int)wait;
}

static void wait_for_input(const recorder *self) {
    g_autoptr(GArray) descriptors = g_array_new(false, false, sizeof(int));
    sources_descriptors(self->all, descriptors);
    target_descriptors(self->watched, descriptors);
    if (self->options.stopper)
        g_array_append_val(descriptors, self->options.stopper->fd);
    g_autofree struct pollfd *polled = g_new(struct pollfd, descriptors->len);
    for (size_t i = 0; i < descriptors->len; i++)
        polled[i] = (struct pollfd){g_array_index(descriptors, int, i), POLLIN};
    uint64_t before = monotonic_ns();
    poll(polled, descriptors->len, wait_ms(self));
    uint64_t waited_us = (monotonic_ns() - before) / 1000;
    if (waited_us < PASS_GAP_US)
        g_usleep(PASS_GAP_US - waited_us);
}

static bool is_over(recorder *self) {
    const struct fdotap_record_options *options = &self->options;
    return (options->stopper && options->stopper->is_triggered) ||
           (options->duration && elapsed_seconds(self) >= options->duration) ||
           target_has_ended(self->watched);
}

static void show_progress(recorder *self) {
    uint64_t seconds = (uint64_t)elapsed_seconds(self);
    if (seconds > self->seconds_shown)
        log_progress("recording: %" PRIu64 " s, %" PRIu64 " samples", seconds,
                     self->facts.samples_before_filter);
    self->seconds_shown = seconds;
}

static void notice_closed_program(recorder *self) {
    run_facts_note_closed_program(&self->facts, set_id_watch_missed(self->set_id));
    if (sources_modes(self->all) == RECORDED_LOOKAHEAD)
        run_facts_look_for_closed_program(&self->facts, self->watched);
}

// A process that has lost its events gets new ones only if all do: the sources cannot tell which
// threads have inherited theirs.
static fdotap_error *attach_again(recorder *self) {
    if (self->options.flags & FDOTAP_RECORD_HEAP) { // The heap source cannot start a second time.
        log_warning("--heap cannot follow a set-user-ID or set-group-ID program");
        return NULL;
    }
    sources *fresh = NULL;
    TRY(sources_create(&self->options, NULL, &fresh));
    log_info("a set-user-ID or set-group-ID program has started, so fdotap attaches again");
    sources_stop(self->all, &self->intake);
    ordering_flush(self->order);
    self->modes |= sources_modes(self->all);
    sources_free(self->all);
    self->all = fresh;
    g_autoptr(fdotap_error) err = sources_open(self->all, self->watched);
    // It is no failure that the target has ended meanwhile.
    return target_has_ended(self->watched) ? NULL : g_steal_pointer(&err);
}

static fdotap_error *follow_set_id(recorder *self, uint64_t now) {
    if (now < self->next_attach || !set_id_watch_take_reachable(self->set_id))
        return NULL;
    self->next_attach = now + ATTACH_INTERVAL_NS;
    return attach_again(self);
}

static fdotap_error *end_round_if_due(recorder *self) {
    uint64_t now = monotonic_ns();
    if (now - self->last_round < ROUND_MS * UINT64_C(1000000))
        return NULL;
    self->last_round = now;
    self->prompt_rounds -= self->prompt_rounds > 0;
    ordering_end_round(self->order);
    label_tracker_sweep(self->tracker);
    if (saver_is_due(self->saved, elapsed_seconds(self))) {
        // A rotated file is never replaced, so it gets a heap block only once that has ended.
        fdotap_recording *live_blocks =
            self->options.rotate_directory ? NULL : label_router_preview_heap(self->counts);
        saver_add(self->saved, take_counts(self, now, false), live_blocks);
    }
    show_progress(self);
    notice_closed_program(self);
    return follow_set_id(self, now);
}

static void charge_for_counting(recorder *self) {
    uint64_t cpu_time = thread_cpu_ns() + saver_cpu_time(self->saved);
    sources_charge(self->all, cpu_time - self->cpu_time_charged);
    self->cpu_time_charged = cpu_time;
}

static fdotap_error *run(recorder *self) {
    fdotap_error *failure = NULL;
    self->cpu_time_charged = thread_cpu_ns();
    notice_closed_program(self);
    for (;; wait_for_input(self)) {
        bool is_last = is_over(self);
        fdotap_error *err = offer_timer(sources_drain(self->all, &self->intake), &self->options);
        if (!err && !is_last)
            err = end_round_if_due(self);
        charge_for_counting(self);
        // Even with nothing left to sample, we stay with a command until it ends.
        bool goes_on = !is_last && (!err || self->options.command);
        if (err && goes_on)
            log_warning("sampling has stopped: %s", err->message);
        if (failure)
            fdotap_error_free(err);
        else
            failure = err;
        if (!goes_on)
            return failure;
    }
}

// The recording matters more than the raw samples, which may have taken the room that it needs.
static fdotap_error *save_recording(recorder *self, fdotap_recording *last_counts) {
    g_autoptr(fdotap_error) err = saver_finish(self->saved, last_counts);
    if (!err)
        return NULL;
    g_autofree char *rescued = saver_rescue(self->saved);
    if (rescued)
        return error_with_hint(g_steal_pointer(&err), "the recording is safe in %s", rescued);
    if (!self->raw)
        return g_steal_pointer(&err);
    perf_data_writer_give_up(self->raw);
    return saver_finish(self->saved, NULL);
}

static fdotap_error *save_all(recorder *self, fdotap_recording *last_counts) {
    fdotap_error *unsaved = save_recording(self, last_counts);
    fdotap_error *raw_failure = self->raw ? perf_data_writer_commit(self->raw) : NULL;
    if (unsaved) {
        log_survived(raw_failure);
        return unsaved;
    }
    if (raw_failure && self->options.output)
        log_info("the recording is safe in %s, for 'fdotap convert'", self->options.output);
    return raw_failure;
}

// Whatever went wrong, what was counted is saved.
static fdotap_error *finish(recorder *self, fdotap_error *failure, fdotap_recording **ret) {
    uint64_t end = monotonic_ns();
    sources_stop(self->all, &self->intake);
    ordering_flush(self->order);
    if (failure && !self->facts.samples_before_filter)
        return failure;
    run_facts_note_closed_program(&self->facts, set_id_watch_missed(self->set_id));
    run_facts_end(&self->facts, self->watched);
    fdotap_error *unsaved = save_all(self, take_counts(self, end, true));
    g_autoptr(fdotap_recording) recording = saver_take_result(self->saved);
    g_autoptr(fdotap_recording) copy = NULL;
    shortfall_warn(recording_plain(recording, &copy), &self->facts);
    if (failure) {
        log_survived(unsaved);
        return failure;
    }
    if (!unsaved)
        *ret = g_steal_pointer(&recording);
    return unsaved;
}

static fdotap_error *record(const struct fdotap_record_options *options,
                            struct fdotap_record_result *result, fdotap_recording **ret) {
    g_auto(recorder) self = {.intake = {take_event}};
    TRY(record_options_resolve(options, &self.options));
    TRY(start(&self));
    fdotap_error *err = finish(&self, run(&self), ret);
    target_result(self.watched, result);
    return err;
}

fdotap_error *fdotap_record(const struct fdotap_record_options *options,
                            struct fdotap_record_result *result, fdotap_recording **ret) {
    if (result && result->size < sizeof result->size)
        return error_new(FDOTAP_ERR_USAGE, "the size field of the result is not set");
    struct fdotap_record_result whole = {0};
    fdotap_error *err = record(options, &whole, ret);
    if (result)
        result_export(&whole, sizeof whole, result);
    return err;
}
