#include "writer/all_binaries.h"

#include "core/log.h"
#include "writer/binary_choice.h"
#include "writer/evidence.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>

enum { BRANCHES_PER_SAMPLE = 32, MAX_STEM_LENGTH = 100 };

// A deep stack passes through binaries that its sample never hit, and says more than one sample.
static double observations(const struct recorded_binary *binary) {
    double branches = (double)binary->branch_weight.counts / BRANCHES_PER_SAMPLE;
    return floor(fmax((double)binary->samples, branches) * evidence_share_of_counts(binary) + 1e-6);
}

// The profiled process chose this name, so it must not hide the file or pass for an option.
static char *stem_of(const struct recorded_binary *binary) {
    g_autofree char *name = g_path_get_basename(binary->path);
    char *stem = g_strndup(name, MAX_STEM_LENGTH);
    for (char *c = stem; *c; c++)
        if (g_ascii_iscntrl(*c) || *c == '/' || (c == stem && (*c == '.' || *c == '-')))
            *c = '_';
    return stem;
}

// How many of the binaries have each stem.
static GHashTable *count_stems(const GPtrArray *binaries) {
    GHashTable *counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < binaries->len; i++) {
        char *stem = stem_of(binaries->pdata[i]);
        size_t count = GPOINTER_TO_SIZE(g_hash_table_lookup(counts, stem));
        g_hash_table_insert(counts, stem, GSIZE_TO_POINTER(count + 1));
    }
    return counts;
}

static char *path_stem(const writer_job *job, GHashTable *stems, const char *directory) {
    const struct recorded_binary *binary = job->recorded;
    g_autofree char *stem = stem_of(binary), *id = binary_id_to_hex(&binary->id);
    bool is_shared = GPOINTER_TO_SIZE(g_hash_table_lookup(stems, stem)) > job->parts->len;
    g_autofree char *name = is_shared ? g_strconcat(stem, "-", id, NULL) : g_strdup(stem);
    return g_build_filename(directory, name, NULL);
}

// Notes why a binary gets no profile. A failure of the disk is passed on instead.
static fdotap_error *skip(const struct recorded_binary *binary, const char *format,
                          fdotap_error *err) {
    if (err->code == FDOTAP_ERR_SYSTEM)
        return err;
    log_info("skipped %s%s%s: %s", binary->path, format ? " for " : "", format ?: "", err->message);
    fdotap_error_free(err);
    return NULL;
}

static fdotap_error *write_formats(writer_job *job, const GArray *formats, const char *stem,
                                   size_t *written) {
    for (size_t i = 0; i < formats->len; i++) {
        struct wanted_output wanted = g_array_index(formats, struct wanted_output, i);
        wanted.path = g_strconcat(stem, ".", wanted.format->extension, NULL);
        g_autoptr(GArray) one = wanted_outputs_new();
        g_array_append_val(one, wanted);
        fdotap_error *err = outputs_write(job, one);
        *written += !err;
        if (err)
            TRY(skip(job->recorded, wanted.format->name, err));
    }
    return NULL;
}

// A mix of branches and timer samples is for the user to settle, and no reason to skip a binary.
static bool refuses_mixed_counts(const GArray *formats, GHashTable *options) {
    bool refuses = false;
    for (size_t i = 0; i < formats->len; i++)
        refuses |= !g_array_index(formats, struct wanted_output, i).family->takes_mixed_counts;
    return refuses && !g_hash_table_contains(options, OPTION_COUNTS);
}

// Finds the binary's file, and adds the entries that the job covers to `done`.
static fdotap_error *start_job(const fdotap_recording *recording,
                               const struct recorded_binary *binary, GHashTable *options,
                               uint64_t min_samples, GHashTable *done, writer_job **ret) {
    g_autoptr(writer_job) job = NULL;
    g_autoptr(fdotap_error) missing = conversion_find(recording, binary, options, &job);
    for (size_t i = 0; job && i < job->parts->len; i++)
        g_hash_table_add(done, job->parts->pdata[i]);
    double samples = observations(job ? job->recorded : binary);
    if (samples < (double)min_samples)
        return error_new(FDOTAP_ERR_NO_SAMPLES,
                         "too few samples: %.0f, and --min-samples is %" PRIu64, samples,
                         min_samples);
    *ret = g_steal_pointer(&job);
    return g_steal_pointer(&missing);
}

fdotap_error *all_binaries_write(const fdotap_recording *recording, const GArray *formats,
                                 GHashTable *options, const char *directory, uint64_t min_samples) {
    if (g_mkdir_with_parents(directory, 0777) != 0 || access(directory, W_OK) != 0)
        return error_from_errno(errno, "cannot write to %s", directory);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    bool refuses_mixed = refuses_mixed_counts(formats, options);
    for (size_t i = 0; refuses_mixed && i < binaries->len; i++) // Before anything is written.
        TRY(counts_check_unmixed(binaries->pdata[i]));
    g_autoptr(GHashTable) stems = count_stems(binaries);
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    size_t written = 0;
    for (size_t i = 0; i < binaries->len; i++) {
        const struct recorded_binary *binary = binaries->pdata[i];
        if (g_hash_table_contains(done, binary))
            continue;
        g_autoptr(writer_job) job = NULL;
        fdotap_error *err = start_job(recording, binary, options, min_samples, done, &job);
        if (err) {
            TRY(skip(binary, NULL, err));
            continue;
        }
        if (refuses_mixed) // The job may add up entries of both kinds.
            TRY(counts_check_unmixed(job->recorded));
        g_autofree char *stem = path_stem(job, stems, directory);
        TRY(write_formats(job, formats, stem, &written));
    }
    if (!written)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "none of the %u recorded binaries gave a profile",
                      binaries->len),
            "record for longer, lower --min-samples, or mend what is listed above");
    return NULL;
}
