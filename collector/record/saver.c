#include "collector/record/saver.h"

#include "collector/record/rotation.h"
#include "core/clock.h"
#include "core/labelled.h"
#include "core/log.h"
#include "core/output.h"
#include "core/thread.h"

#include <math.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

struct saver {
    const struct fdotap_record_options *options;
    health *metrics;
    double next_due; // Infinite if nothing is written before the end.
    GThread *writer;
    atomic_bool is_writing;
    _Atomic uint64_t cpu_time;
    // The writer's, while it runs.
    fdotap_recording *arrived, *preview, *counts;
    fdotap_recording *totals; // The counters of what has been rotated out.
    bool has_warned, has_checkpoint;
};

// A pipe or a device can be opened and written only once.
static bool is_stream(const char *path) {
    struct stat status;
    return g_str_equal(path, "-") || g_str_has_prefix(path, "/dev/fd/") ||
           g_str_equal(path, "/dev/stdout") ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

fdotap_error *saver_new(const struct fdotap_record_options *options, health *metrics, saver **ret) {
    double first_due = INFINITY;
    if (options->rotate_directory) {
        TRY(rotation_prepare(options));
        first_due = options->rotate_interval;
    } else if (options->output && !is_stream(options->output)) {
        TRY(output_check(options->output));
        first_due = MIN(1, options->checkpoint_interval);
    }
    *ret = g_new(saver, 1);
    **ret = (saver){.options = options,
                    .metrics = metrics,
                    .next_due = first_due,
                    .totals = fdotap_recording_new()};
    return NULL;
}

static void join_writer(saver *self) {
    if (self->writer)
        g_thread_join(g_steal_pointer(&self->writer));
}

void saver_free(saver *self) {
    if (!self)
        return;
    join_writer(self);
    fdotap_recording_free(self->counts);
    fdotap_recording_free(self->totals);
    g_free(self);
}

bool saver_is_due(saver *self, double elapsed) {
    if (elapsed < self->next_due || self->is_writing)
        return false;
    const struct fdotap_record_options *options = self->options;
    // Early checkpoints come sooner, so that a short run that is killed leaves something too.
    self->next_due =
        options->rotate_directory
            ? (floor(elapsed / options->rotate_interval) + 1) * options->rotate_interval
            : elapsed + MIN(elapsed, options->checkpoint_interval);
    return true;
}

double saver_next_due(const saver *self) {
    return self->next_due;
}

static void absorb(saver *self) {
    g_autoptr(fdotap_recording) arrived = g_steal_pointer(&self->arrived);
    if (!arrived)
        return;
    if (self->counts)
        recording_append(self->counts, arrived);
    else
        self->counts = g_steal_pointer(&arrived);
}

static gboolean add_counter(void *name, void *value, void *totals) {
    recording_count(totals, name, *(const uint64_t *)value);
    return false;
}

static void retire_counts(saver *self) {
    g_autoptr(fdotap_recording) counts = g_steal_pointer(&self->counts);
    g_autoptr(GPtrArray) parts = recording_parts(counts);
    for (size_t i = 0; i < parts->len; i++) {
        const fdotap_recording *part = parts->pdata[i];
        self->totals->modes |= part->modes;
        g_tree_foreach(part->counters, add_counter, self->totals);
    }
}

static fdotap_error *save(saver *self, const fdotap_recording *recording) {
    const struct fdotap_record_options *options = self->options;
    struct save_outcome outcome = {0};
    fdotap_error *err = options->rotate_directory
                            ? rotation_write(options, recording, &outcome)
                            : fdotap_recording_save(recording, options->output);
    outcome.has_failed = err != NULL;
    health_note_save(self->metrics, &outcome);
    return err;
}

static fdotap_error *rotate(saver *self) {
    absorb(self);
    g_assert(self->counts);
    if (recording_has_counts(self->counts))
        TRY(save(self, self->counts));
    retire_counts(self);
    return NULL;
}

static fdotap_error *save_checkpoint(saver *self, fdotap_recording *preview) {
    absorb(self);
    const fdotap_recording *whole = self->counts;
    if (preview && recording_has_counts(preview)) {
        recording_append(preview, self->counts);
        whole = preview;
    }
    if (!recording_has_counts(whole))
        return NULL;
    TRY(save(self, whole));
    self->has_checkpoint = true;
    return NULL;
}

static void write_arrived(saver *self) {
    g_autoptr(fdotap_recording) preview = g_steal_pointer(&self->preview);
    g_autoptr(fdotap_error) err =
        self->options->rotate_directory ? rotate(self) : save_checkpoint(self, preview);
    if (err && !self->has_warned)
        log_warning("%s; recording goes on, and the next save will try again", err->message);
    self->has_warned = err != NULL;
    self->is_writing = false;
}

static void *write_in_background(void *context) {
    saver *self = context;
    write_arrived(self);
    self->cpu_time += thread_cpu_ns();
    return NULL;
}

uint64_t saver_cpu_time(const saver *self) {
    return self->cpu_time;
}

void saver_add(saver *self, fdotap_recording *interval, fdotap_recording *preview) {
    join_writer(self);
    self->arrived = interval;
    self->preview = preview;
    self->is_writing = true;
    g_autoptr(fdotap_error) no_thread =
        thread_start("saver", write_in_background, self, &self->writer);
    if (no_thread)
        write_arrived(self);
}

fdotap_error *saver_finish(saver *self, fdotap_recording *interval) {
    join_writer(self);
    self->arrived = interval;
    if (self->options->rotate_directory)
        return rotate(self);
    absorb(self);
    const char *path = self->options->output;
    fdotap_error *err = path ? save(self, self->counts) : NULL;
    if (err && self->has_checkpoint)
        log_warning("%s holds the recording up to its last checkpoint", path);
    self->has_checkpoint = false;
    return err;
}

char *saver_rescue(const saver *self) {
    if (!recording_has_counts(self->counts))
        return NULL;
    g_autofree char *path = NULL;
    int placeholder = g_file_open_tmp("fdotap-XXXXXX.rec", &path, NULL);
    if (placeholder < 0)
        return NULL;
    close(placeholder);
    g_autoptr(fdotap_error) err = fdotap_recording_save(self->counts, path);
    if (!err)
        return g_steal_pointer(&path);
    unlink(path);
    return NULL;
}

fdotap_recording *saver_take_result(saver *self) {
    if (!self->options->rotate_directory)
        return g_steal_pointer(&self->counts);
    if (self->counts)
        retire_counts(self);
    return g_steal_pointer(&self->totals);
}
