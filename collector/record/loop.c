// The record loop: sources -> ordering -> filter -> [perf.data] -> aggregator -> keeper.
#include "collector/aggregate/aggregator.h"
#include "collector/aggregate/ordering.h"
#include "collector/filter.h"
#include "collector/record/keeper.h"
#include "collector/record/options.h"
#include "collector/record/perf_data_writer.h"
#include "collector/record/sources.h"
#include "collector/system/kernel_version.h"
#include "core/binary_cache.h"
#include "core/log.h"
#include "core/output.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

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

struct fdotap_stopper {
    int fd;
    atomic_bool is_triggered;
};

fdotap_error *fdotap_stopper_new(fdotap_stopper **ret) {
    int fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (fd < 0)
        return error_from_errno(errno, "cannot create an eventfd");
    *ret = g_new0(fdotap_stopper, 1);
    (*ret)->fd = fd;
    return NULL;
}

void fdotap_stopper_trigger(fdotap_stopper *stopper) {
    int errnum = errno;
    stopper->is_triggered = true;
    eventfd_write(stopper->fd, 1);
    errno = errnum;
}

void fdotap_stopper_free(fdotap_stopper *stopper) {
    if (stopper)
        close(stopper->fd);
    g_free(stopper);
}

typedef struct recorder {
    struct event_sink intake;
    struct fdotap_record_options options;
    char *cache_directory;
    keeper *kept;
    aggregator *counts;
    perf_data_writer *raw;
    filter *wanted;
    ordering *order;
    sources *all;
    target *watched;
    struct rlimit file_limit; // As we found it.
    uint64_t start, last_take, last_round;
    uint64_t samples, seconds_shown;
    unsigned prompt_rounds; // Still to go until the newest mapping has reached the aggregator.
} recorder;

static void recorder_clear(recorder *self) {
    sources_free(self->all);
    target_free(self->watched);
    ordering_free(self->order);
    filter_free(self->wanted);
    perf_data_writer_free(self->raw);
    aggregator_free(self->counts);
    keeper_free(self->kept);
    g_free(self->cache_directory);
    if (self->file_limit.rlim_max)
        setrlimit(RLIMIT_NOFILE, &self->file_limit);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(recorder, recorder_clear)

static void take_event(struct event_sink *sink, const struct event *event) {
    recorder *self = (recorder *)sink;
    self->samples += event->kind == EVENT_SAMPLE;
    if (event->kind == EVENT_MAPPING && event->mapping.is_code)
        self->prompt_rounds = 2;
    emit(ordering_sink(self->order), event);
}

static fdotap_error *open_pipeline(recorder *self) {
    const struct fdotap_record_options *options = &self->options;
    TRY(keeper_new(options, &self->kept));
    self->cache_directory = g_strdup(options->cache_directory) ?: binary_cache_directory();
    self->counts = aggregator_new(&(struct aggregator_options){
        .is_live = true,
        .cache_directory = self->cache_directory,
    });
    struct event_sink *sink = aggregator_sink(self->counts);
    if (options->perf_data) {
        TRY(perf_data_writer_open(options->perf_data, sink, &self->raw));
        sink = perf_data_writer_sink(self->raw);
    }
    self->wanted = filter_new(options->only_commands, options->only_binaries, sink);
    self->order = ordering_new(filter_sink(self->wanted), ORDERING_MEMORY);
    return NULL;
}

static fdotap_error *protect_program(const char *program, const char *path) {
    if (!path || !paths_collide(program, path))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s is the program to record", path),
                           "name another file for the output");
}

static fdotap_error *start(recorder *self) {
    const struct fdotap_record_options *options = &self->options;
    TRY(kernel_version_check());
    g_autoptr(launch) command = NULL;
    if (options->command) {
        TRY(launch_new(options->command[0], &command));
        TRY(protect_program(command->program, options->output));
        TRY(protect_program(command->program, options->perf_data));
    }
    TRY(open_pipeline(self));
    TRY(sources_create(options, command, &self->all));
    TRY(target_open(options, command, &self->watched));
    // Attaching takes descriptors for each thread and CPU. The command has its own limit by now.
    if (getrlimit(RLIMIT_NOFILE, &self->file_limit) == 0)
        setrlimit(RLIMIT_NOFILE,
                  &(struct rlimit){self->file_limit.rlim_max, self->file_limit.rlim_max});
    TRY(sources_open(self->all, self->watched));
    self->start = self->last_take = self->last_round = monotonic_ns();
    return target_release(self->watched);
}

static double elapsed_seconds(const recorder *self) {
    return (double)(monotonic_ns() - self->start) / 1e9;
}

static fdotap_recording *take_counts(recorder *self, uint64_t now, bool is_last) {
    fdotap_recording *interval = aggregator_take(self->counts, is_last);
    recording_count(interval, COUNTER_DURATION, now - self->last_take);
    self->last_take = now;
    return interval;
}

static int wait_ms(const recorder *self) {
    double longest = self->prompt_rounds              ? ROUND_MS
                     : sources_are_patient(self->all) ? PATIENT_WAIT_MS
                                                      : IDLE_WAIT_MS;
    double now = elapsed_seconds(self);
    // A round just before a save lets the newest samples into it.
    double wait = CLAMP((keeper_next_due(self->kept) - now) * 1000 - ROUND_MS, ROUND_MS, longest);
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
        log_progress("recording: %" PRIu64 " s, %" PRIu64 " samples", seconds, self->samples);
    self->seconds_shown = seconds;
}

static fdotap_error *run(recorder *self) {
    fdotap_error *failure = NULL;
    for (;; wait_for_input(self)) {
        bool is_last = is_over(self);
        fdotap_error *err = sources_drain(self->all, &self->intake);
        failure = failure ?: err;
        // Even with nothing left to sample, we stay with a command until it ends.
        if (is_last || (failure && !self->options.command))
            return failure;
        uint64_t now = monotonic_ns();
        if (now - self->last_round < ROUND_MS * UINT64_C(1000000))
            continue;
        self->last_round = now;
        self->prompt_rounds -= self->prompt_rounds > 0;
        ordering_end_round(self->order);
        if (keeper_is_due(self->kept, elapsed_seconds(self)))
            keeper_add(self->kept, take_counts(self, now, false));
        show_progress(self);
    }
}

static void warn_of_losses(const fdotap_recording *recording) {
    uint64_t lost = recording_counter(recording, COUNTER_LOST);
    uint64_t throttles = recording_counter(recording, COUNTER_THROTTLES);
    uint64_t untracked = recording_counter(recording, COUNTER_LOST_PROCESS_RECORDS);
    // Some kernels count a few as lost though no buffer was ever full.
    if (lost > fdotap_recording_samples(recording) / 100)
        log_warning("%" PRIu64 " samples were lost; lower the rate with -F or -c", lost);
    if (throttles)
        log_warning("the kernel throttled sampling %" PRIu64 " times; lower the rate with -F or -c",
                    throttles);
    if (untracked)
        log_warning("%" PRIu64
                    " records of processes were lost, so some samples may be in no binary",
                    untracked);
}

// Whatever went wrong, what was counted is saved.
static fdotap_error *finish(recorder *self, fdotap_error *failure, fdotap_recording **ret) {
    g_autoptr(fdotap_error) err = failure;
    uint64_t end = monotonic_ns();
    sources_stop(self->all, &self->intake);
    ordering_flush(self->order);
    if (err && !self->samples)
        return g_steal_pointer(&err);
    g_autoptr(fdotap_recording) recording = NULL;
    fdotap_error *errors[] = {
        keeper_finish(self->kept, take_counts(self, end, true), &recording),
        self->raw ? perf_data_writer_commit(self->raw) : NULL,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(errors); i++) {
        if (err)
            log_survived(errors[i]);
        else
            err = errors[i];
    }
    warn_of_losses(recording);
    if (!err)
        *ret = g_steal_pointer(&recording);
    return g_steal_pointer(&err);
}

fdotap_error *fdotap_record(const struct fdotap_record_options *options,
                            struct fdotap_record_result *result, fdotap_recording **ret) {
    if (result && result->size < sizeof *result)
        return error_new(FDOTAP_ERR_USAGE, "the size field of the result is not set");
    if (result)
        *result = (struct fdotap_record_result){.size = result->size};
    g_auto(recorder) self = {.intake = {take_event}};
    TRY(record_options_resolve(options, &self.options));
    TRY(start(&self));
    fdotap_error *err = finish(&self, run(&self), ret);
    target_result(self.watched, result ?: &(struct fdotap_record_result){0});
    return err;
}
