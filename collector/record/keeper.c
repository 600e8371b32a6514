#include "collector/record/keeper.h"

#include "collector/record/rotation.h"
#include "core/log.h"
#include "core/output.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>

struct keeper {
    const struct fdotap_record_options *options;
    double next_due; // Infinite if nothing is written before the end.
    pthread_t writer;
    bool has_writer;
    atomic_bool is_writing;
    // The writer's, while it runs.
    fdotap_recording *arrived, *counts;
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

fdotap_error *keeper_new(const struct fdotap_record_options *options, keeper **ret) {
    double first_due = INFINITY;
    if (options->rotate_directory) {
        TRY(rotation_prepare(options->rotate_directory));
        first_due = options->rotate_interval;
    } else if (options->output && !is_stream(options->output)) {
        TRY(output_check(options->output));
        first_due = MIN(1, options->checkpoint_interval);
    }
    *ret = g_new(keeper, 1);
    **ret = (keeper){.options = options, .next_due = first_due, .totals = fdotap_recording_new()};
    return NULL;
}

static void join_writer(keeper *kept) {
    if (kept->has_writer)
        pthread_join(kept->writer, NULL);
    kept->has_writer = false;
}

void keeper_free(keeper *kept) {
    if (!kept)
        return;
    join_writer(kept);
    fdotap_recording_free(kept->counts);
    fdotap_recording_free(kept->totals);
    g_free(kept);
}

bool keeper_is_due(keeper *kept, double elapsed) {
    if (elapsed < kept->next_due || kept->is_writing)
        return false;
    const struct fdotap_record_options *options = kept->options;
    // Early checkpoints come sooner, so that a short run that is killed leaves something too.
    kept->next_due =
        options->rotate_directory
            ? (floor(elapsed / options->rotate_interval) + 1) * options->rotate_interval
            : elapsed + MIN(elapsed, options->checkpoint_interval);
    return true;
}

double keeper_next_due(const keeper *kept) {
    return kept->next_due;
}

static fdotap_error *absorb(keeper *kept) {
    g_autoptr(fdotap_recording) arrived = g_steal_pointer(&kept->arrived);
    if (kept->counts)
        return fdotap_recording_merge(kept->counts, arrived, 1);
    kept->counts = g_steal_pointer(&arrived);
    return NULL;
}

static gboolean add_counter(void *name, void *value, void *totals) {
    recording_count(totals, name, *(const uint64_t *)value);
    return false;
}

static void retire_counts(keeper *kept) {
    g_autoptr(fdotap_recording) counts = g_steal_pointer(&kept->counts);
    kept->totals->modes |= counts->modes;
    g_tree_foreach(counts->counters, add_counter, kept->totals);
}

static fdotap_error *save_interval(keeper *kept) {
    const struct fdotap_record_options *options = kept->options;
    TRY(absorb(kept));
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(kept->counts);
    if (options->rotate_directory) {
        if (binaries->len)
            TRY(rotation_write(options->rotate_directory, options->disk_limit, kept->counts));
        retire_counts(kept);
    } else if (binaries->len) {
        TRY(fdotap_recording_save(kept->counts, options->output));
        kept->has_checkpoint = true;
    }
    return NULL;
}

static void *write_in_background(void *context) {
    keeper *kept = context;
    g_autoptr(fdotap_error) err = save_interval(kept);
    if (err && !kept->has_warned)
        log_warning("%s; recording goes on, and the next save will try again", err->message);
    kept->has_warned = err != NULL;
    kept->is_writing = false;
    return NULL;
}

void keeper_add(keeper *kept, fdotap_recording *interval) {
    join_writer(kept);
    kept->arrived = interval;
    kept->is_writing = true;
    sigset_t every, before;
    sigfillset(&every);
    pthread_sigmask(SIG_BLOCK, &every, &before);
    kept->has_writer = pthread_create(&kept->writer, NULL, write_in_background, kept) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!kept->has_writer)
        write_in_background(kept);
}

fdotap_error *keeper_finish(keeper *kept, fdotap_recording *interval, fdotap_recording **ret) {
    join_writer(kept);
    kept->arrived = interval;
    if (kept->options->rotate_directory) {
        fdotap_error *err = save_interval(kept);
        *ret = g_steal_pointer(&kept->totals);
        return err;
    }
    fdotap_error *err = absorb(kept);
    *ret = g_steal_pointer(&kept->counts);
    if (!err && kept->options->output)
        err = fdotap_recording_save(*ret, kept->options->output);
    if (err && kept->has_checkpoint)
        log_warning("%s holds the recording up to its last checkpoint", kept->options->output);
    return err;
}
