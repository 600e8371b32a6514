#include "writer/all_binaries.h"

#include "core/labelled.h"
#include "writer/program_profiles.h"

#include <errno.h>
#include <unistd.h>

// A mix of branches and timer samples is for the user to settle, and no reason to skip a binary.
static fdotap_error *check_unmixed(const struct profile_plan *plan) {
    bool refuses = false;
    for (size_t i = 0; i < plan->formats->len; i++)
        refuses |=
            !g_array_index(plan->formats, struct wanted_output, i).family->takes_mixed_counts;
    if (!refuses || g_hash_table_contains(plan->options, OPTION_COUNTS))
        return NULL;
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(plan->recording);
    for (size_t i = 0; i < binaries->len; i++)
        TRY(counts_check_unmixed(binaries->pdata[i]));
    return NULL;
}

// The programs that the user has asked for: the recorded command, and that of each selected
// service.
static GHashTable *asked_for(const fdotap_recording *plain, const GPtrArray *programs,
                             const GPtrArray *selected) {
    GHashTable *asked = g_hash_table_new(NULL, NULL);
    const struct recorded_binary *command = recording_default_binary(plain);
    if (command && command->is_command)
        g_hash_table_add(asked, (void *)program_with(programs, command));
    for (size_t i = 0; selected && i < selected->len; i++) {
        const struct service *service = selected->pdata[i];
        g_autoptr(fdotap_recording) own = recording_sum_of(service->parts);
        const struct recorded_binary *main =
            g_tree_lookup(plain->binaries, &recording_default_binary(own)->id);
        g_hash_table_add(asked, (void *)program_with(programs, main));
    }
    return asked;
}

// What has become of all programs.
typedef struct outcome {
    struct format_tally *tallies;
    fdotap_error *failure;       // Of the busiest program that had one.
    fdotap_error *asked_failure; // The same, among those that the user has asked for.
} outcome;

static void outcome_clear(outcome *self) {
    g_free(self->tallies);
    fdotap_error_free(self->failure);
    fdotap_error_free(self->asked_failure);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(outcome, outcome_clear)

static void note(outcome *self, const struct profile_plan *plan,
                 const struct program_builds *program, const program_profiles *profiles,
                 bool is_asked_for) {
    for (size_t i = 0; i < plan->formats->len; i++) {
        struct format_tally *sum = &self->tallies[i];
        sum->converted = wide_add(sum->converted, profiles->tallies[i].converted);
        sum->failed = wide_add(sum->failed, profiles->tallies[i].failed);
        sum->converted_builds += profiles->tallies[i].converted_builds;
    }
    g_autoptr(fdotap_error) err = program_profiles_check(profiles, plan);
    fdotap_error **kept = is_asked_for ? &self->asked_failure : &self->failure;
    if (err && err->code != FDOTAP_ERR_NO_SAMPLES && !*kept)
        *kept = error_in(g_steal_pointer(&err), "cannot convert %s", program->name);
}

static fdotap_error *judge(outcome *self, const struct profile_plan *plan) {
    if (self->asked_failure)
        return g_steal_pointer(&self->asked_failure);
    for (size_t i = 0; i < plan->formats->len; i++) {
        const struct format_tally *tally = &self->tallies[i];
        const char *format = g_array_index(plan->formats, struct wanted_output, i).format->name;
        if (format_tally_suffices(tally))
            continue;
        if (self->failure && tally->failed)
            return error_in(
                g_steal_pointer(&self->failure), "%.0f%% of the samples are in no %s profile",
                100 * (double)tally->failed / ((double)tally->failed + (double)tally->converted),
                format);
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "none of the recorded binaries gave a %s profile",
                      format),
            "record for longer, lower --min-samples, or mend what is listed above");
    }
    return NULL;
}

fdotap_error *all_binaries_write(const fdotap_recording *recording, const GArray *formats,
                                 GHashTable *options, const struct all_binaries_request *request) {
    const char *directory = request->directory;
    if (g_mkdir_with_parents(directory, 0777) != 0 || access(directory, W_OK) != 0)
        return error_from_errno(errno, "cannot write to %s", directory);
    g_autoptr(fdotap_recording) copy = NULL;
    g_autoptr(GHashTable) done = g_hash_table_new(NULL, NULL);
    struct profile_plan plan = {.recording = recording_plain(recording, &copy),
                                .formats = formats,
                                .options = options,
                                .names = NAMES_BY_NEED,
                                .directory = directory,
                                .min_samples = request->min_samples,
                                .done = done};
    TRY(check_unmixed(&plan));
    g_autoptr(GPtrArray) programs = programs_of(plan.recording);
    g_autoptr(GPtrArray) services = recording_services(recording);
    g_autoptr(GHashTable) asked =
        asked_for(plan.recording, programs, request->needs_each_service ? services : NULL);
    g_auto(outcome) all = {.tallies = g_new0(struct format_tally, formats->len)};
    for (size_t i = 0; i < programs->len; i++) {
        const struct program_builds *program = programs->pdata[i];
        bool adds_up = program_kinship(program, services) != KINSHIP_STRANGERS;
        g_autoptr(program_profiles) profiles = NULL;
        TRY(program_profiles_write(&plan, program, adds_up, &profiles));
        TRY(program_profiles_commit(profiles));
        note(&all, &plan, program, profiles, g_hash_table_contains(asked, program));
    }
    return judge(&all, &plan);
}
