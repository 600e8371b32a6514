#include "writer/program_profiles.h"

#include "core/log.h"
#include "core/output.h"
#include "writer/binary_choice.h"
#include "writer/release_sum.h"

#include <inttypes.h>
#include <math.h>

enum { BRANCHES_PER_SAMPLE = 32 };

typedef struct work {
    const struct profile_plan *plan;
    const struct program_builds *program;
    bool adds_up;
    program_profiles *result;
    release_sum *sums;    // One for each format.
    fdotap_error *excuse; // The first reason why there was nothing to convert.
} work;

static void work_clear(work *self) {
    for (size_t i = 0; i < self->plan->formats->len; i++)
        release_sum_clear(&self->sums[i]);
    g_free(self->sums);
    fdotap_error_free(self->excuse);
    program_profiles_free(self->result);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(work, work_clear)

static const struct wanted_output *format_at(const struct profile_plan *plan, size_t index) {
    return &g_array_index(plan->formats, struct wanted_output, index);
}

// A deep stack passes through binaries that its sample never hit, and says more than one sample.
static double observations(const struct recorded_binary *binary) {
    double branches = (double)binary->branch_weight.counts / BRANCHES_PER_SAMPLE;
    return floor(fmax((double)binary->samples, branches) * evidence_share_of_counts(binary) + 1e-6);
}

// Notes why a build gets no profile in the formats from `first` up to `end`, and takes the error.
static void skip(work *self, const struct recorded_binary *binary, size_t first, size_t end,
                 fdotap_error *err) {
    bool is_one = end - first < self->plan->formats->len;
    log_info("skipped %s%s%s: %s", binary->path, is_one ? " for " : "",
             is_one ? format_at(self->plan, first)->format->name : "", err->message);
    bool is_failure = err->code != FDOTAP_ERR_NO_SAMPLES;
    for (size_t i = first; is_failure && i < end; i++) {
        struct format_tally *tally = &self->result->tallies[i];
        tally->failed = wide_add(tally->failed, binary->sample_weight.cycles);
    }
    fdotap_error **kept = is_failure ? &self->result->problem : &self->excuse;
    if (*kept)
        fdotap_error_free(err);
    else
        *kept = err;
}

static char *path_for(const work *self, const struct wanted_output *wanted,
                      const struct recorded_binary *build) {
    if (self->plan->names == NAMES_GIVEN)
        return g_strdup(wanted->path);
    g_autofree char *id = build ? binary_id_to_hex(&build->id) : NULL;
    g_autofree char *name = g_strdup_printf("%s%s%s.%s", self->program->name, id ? "-" : "",
                                            id ?: "", wanted->format->extension);
    return g_build_filename(self->plan->directory, name, NULL);
}

// Keeps a file that has been written, for the commit.
static fdotap_error *keep(work *self, output **file, char **path) {
    TRY(output_flush(*file));
    g_ptr_array_add(self->result->files, g_steal_pointer(file));
    g_ptr_array_add(self->result->paths, g_steal_pointer(path));
    return NULL;
}

static fdotap_error *write_alone(work *self, const struct wanted_output *wanted, writer_job *job,
                                 bool with_id) {
    g_autofree char *path = path_for(self, wanted, with_id ? job->recorded : NULL);
    TRY(output_check_spares(path, job));
    g_autoptr(output) file = NULL;
    TRY(output_open(path, OUTPUT_SHARED, &file));
    log_progress("writing %s", path);
    TRY(wanted->format->write(job, output_stream(file)));
    return keep(self, &file, &path);
}

static fdotap_error *write_sum(work *self, const struct wanted_output *wanted,
                               const release_sum *sum) {
    g_autofree char *path = path_for(self, wanted, NULL);
    g_autoptr(output) file = NULL;
    TRY(output_open(path, OUTPUT_SHARED, &file));
    TRY(release_sum_write(sum, output_stream(file)));
    if (sum->count > 1)
        log_info("%s adds up %zu builds of %s", path, sum->count, self->program->name);
    return keep(self, &file, &path);
}

// One build, while it is being converted.
typedef struct build {
    writer_job *job, *scaled; // The second is for the sum, and NULL if the first will do.
    enum evidence_level level;
    bool has_siblings;
} build;

static void build_clear(build *self) {
    writer_job_free(self->scaled);
    writer_job_free(self->job);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(build, build_clear)

static fdotap_error *write_format(work *self, const build *one, size_t index) {
    const struct profile_plan *plan = self->plan;
    const struct wanted_output *wanted = format_at(plan, index);
    if (!wanted->family->takes_mixed_counts)
        TRY(writer_job_check_counts(one->job));
    bool is_by_need = plan->names == NAMES_BY_NEED;
    bool is_summed =
        wanted->format->is_source_level && (!is_by_need || (one->has_siblings && self->adds_up));
    if (is_by_need || (!is_summed && one->level >= plan->required))
        TRY(write_alone(self, wanted, one->job, !is_by_need || one->has_siblings));
    if (!is_summed)
        return NULL;
    g_autofree char *path = path_for(self, wanted, NULL);
    TRY(output_check_spares(path, one->job));
    return release_sum_add(&self->sums[index], wanted->format, one->scaled ?: one->job);
}

static fdotap_error *check_enough(const struct profile_plan *plan,
                                  const struct recorded_binary *binary) {
    double samples = observations(binary);
    if (samples >= (double)plan->min_samples)
        return NULL;
    return error_new(FDOTAP_ERR_NO_SAMPLES, "too few samples: %.0f, and --min-samples is %" PRIu64,
                     samples, plan->min_samples);
}

// Such an entry may turn out to be the same file as another one.
static bool has_entry_by_name(const struct program_builds *program) {
    for (size_t i = 0; i < program->builds->len; i++)
        if (((const struct recorded_binary *)program->builds->pdata[i])->id.kind == BINARY_ID_NAME)
            return true;
    return false;
}

// Finds the build's file, and marks the entries that its job covers as done.
static fdotap_error *start_build(work *self, const struct recorded_binary *binary, build *ret) {
    const struct profile_plan *plan = self->plan;
    if (!has_entry_by_name(self->program)) // Finding the file may mean a download.
        TRY(check_enough(plan, binary));
    g_autoptr(fdotap_error) missing =
        conversion_find(plan->recording, binary, plan->options, &ret->job);
    for (size_t i = 0; ret->job && i < ret->job->parts->len; i++)
        g_hash_table_add(plan->done, ret->job->parts->pdata[i]);
    TRY(check_enough(plan, ret->job ? ret->job->recorded : binary));
    if (missing)
        return g_steal_pointer(&missing);
    ret->level = evidence_of(plan->recording, ret->job->recorded).level;
    ret->has_siblings = self->program->builds->len > ret->job->parts->len;
    if (ret->has_siblings && self->adds_up)
        TRY(release_job_on_scale(ret->job, self->program->builds, &ret->scaled));
    return NULL;
}

static fdotap_error *convert_build(work *self, const struct recorded_binary *binary) {
    program_profiles *result = self->result;
    size_t formats = self->plan->formats->len;
    g_auto(build) one = {0};
    fdotap_error *err = start_build(self, binary, &one);
    if (err) {
        skip(self, binary, 0, formats, err);
        return NULL;
    }
    for (size_t i = 0; i < formats; i++) {
        err = write_format(self, &one, i);
        if (err && err->code == FDOTAP_ERR_SYSTEM)
            return err;
        if (err) {
            skip(self, one.job->recorded, i, i + 1, err);
            continue;
        }
        struct format_tally *tally = &result->tallies[i];
        tally->converted = wide_add(tally->converted, one.job->recorded->sample_weight.cycles);
        tally->converted_builds++;
        if (!result->best || one.level > result->level) {
            result->best = binary;
            result->level = one.level;
        }
    }
    return NULL;
}

fdotap_error *program_profiles_write(const struct profile_plan *plan,
                                     const struct program_builds *program, bool adds_up,
                                     program_profiles **ret) {
    g_auto(work) self = {.plan = plan,
                         .program = program,
                         .adds_up = adds_up,
                         .result = g_new(program_profiles, 1),
                         .sums = g_new0(release_sum, plan->formats->len)};
    *self.result = (program_profiles){
        .files = g_ptr_array_new_with_free_func((GDestroyNotify)output_free),
        .paths = g_ptr_array_new_with_free_func(g_free),
        .tallies = g_new0(struct format_tally, plan->formats->len),
    };
    for (size_t i = 0; i < program->builds->len; i++)
        if (!g_hash_table_contains(plan->done, program->builds->pdata[i]))
            TRY(convert_build(&self, program->builds->pdata[i]));
    for (size_t i = 0; i < plan->formats->len; i++)
        if (self.sums[i].count)
            TRY(write_sum(&self, format_at(plan, i), &self.sums[i]));
    if (!self.result->problem)
        self.result->problem = g_steal_pointer(&self.excuse);
    *ret = g_steal_pointer(&self.result);
    return NULL;
}

void program_profiles_free(program_profiles *profiles) {
    if (!profiles)
        return;
    g_ptr_array_unref(profiles->files);
    g_ptr_array_unref(profiles->paths);
    g_free(profiles->tallies);
    fdotap_error_free(profiles->problem);
    g_free(profiles);
}

fdotap_error *program_profiles_check(const program_profiles *profiles,
                                     const struct profile_plan *plan) {
    for (size_t i = 0; i < plan->formats->len; i++) {
        const struct format_tally *tally = &profiles->tallies[i];
        if (format_tally_suffices(tally))
            continue;
        const fdotap_error *problem = profiles->problem;
        if (!problem)
            return error_new(FDOTAP_ERR_NO_SAMPLES, "its counts are those of another binary");
        fdotap_error *err = error_new(
            problem->code, "%s%s",
            tally->converted_builds ? "most of the samples are of builds that failed: " : "",
            problem->message);
        return problem->hint ? error_with_hint(err, "%s", problem->hint) : err;
    }
    return NULL;
}

fdotap_error *program_profiles_commit(const program_profiles *profiles) {
    TRY(output_commit_all((output *const *)profiles->files->pdata, profiles->files->len));
    for (size_t i = 0; i < profiles->paths->len; i++)
        if (!g_str_equal(profiles->paths->pdata[i], "-"))
            log_info("wrote %s", (const char *)profiles->paths->pdata[i]);
    return NULL;
}
