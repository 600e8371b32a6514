#include "report/publication.h"

#include "core/log.h"
#include "core/output.h"
#include "core/text.h"
#include "report/report.h"
#include "report/services.h"
#include "writer/binary_choice.h"
#include "writer/program_profiles.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>

#define SUMMARY_NAME "services.json"

enum { PAGE_ROWS = 10, MAX_FOLDER_NAME = 200 };

enum fate { PUBLISHED, THIN, FAILED, FATES };
static const char *const fate_names[FATES] = {"published", "thin", "failed"};

// One service, while it is being converted.
typedef struct draft {
    const struct publication *request;
    struct profile_plan plan;
    GPtrArray *fit;                    // program_profiles: those that may be published.
    const struct program_builds *main; // Its fate is the service's.
    enum fate fate;
    fdotap_error *reason;                 // Unless it is published.
    const struct recorded_binary *judged; // What the verdict and the page are for.
    json_t *programs;
} draft;

static void draft_clear(draft *self) {
    g_ptr_array_unref(self->fit);
    g_hash_table_unref(self->plan.done);
    fdotap_error_free(self->reason);
    json_decref(self->programs);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(draft, draft_clear)

// Labels are users' text, so they must neither leave the folder nor hide in it.
static char *folder_name(const char *label) {
    g_autofree char *name = g_uri_escape_string(label, "@:", false);
    if (strlen(name) > MAX_FOLDER_NAME) {
        g_autofree char *whole = g_steal_pointer(&name);
        name = g_strdup_printf("%.*s+%016" PRIx64, MAX_FOLDER_NAME, whole,
                               XXH3_64bits(label, strlen(label)));
    }
    if (*name == '.' || g_str_equal(name, SUMMARY_NAME))
        return g_strdup_printf("%%%02X%s", *name, name + 1);
    return g_steal_pointer(&name);
}

static char *folder_of(const struct service *service) {
    g_autofree char *namespace = service->namespace ? folder_name(service->namespace) : NULL;
    g_autofree char *name = folder_name(service->name ?: UNLABELLED_SERVICE);
    return g_build_filename(namespace ?: "", name, NULL);
}

static fdotap_error *why_unfit(const draft *self, const program_profiles *profiles) {
    TRY(program_profiles_check(profiles, &self->plan));
    if (profiles->level >= self->request->required)
        return NULL;
    struct verdict verdict = verdict_of(self->plan.recording, profiles->best);
    return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                     "the verdict is %s, and --require asks for %s. %s",
                                     evidence_level_name(profiles->level),
                                     evidence_level_name(self->request->required), verdict.reason),
                           "%s", verdict.advice);
}

static json_t *program_to_json(const struct program_builds *program,
                               const program_profiles *profiles, enum fate fate,
                               const fdotap_error *reason) {
    json_t *files = json_array();
    for (size_t i = 0; fate == PUBLISHED && i < profiles->paths->len; i++) {
        g_autofree char *name = g_path_get_basename(profiles->paths->pdata[i]);
        json_array_append_new(files, text_to_json(name));
    }
    const fdotap_error *problem = reason ?: profiles->problem;
    return json_pack("{so so ss ss so so}", "name", text_to_json(program->name), "samples",
                     count_to_json(program->samples), "outcome", fate_names[fate], "level",
                     evidence_level_name(profiles->level), "problem",
                     problem ? text_to_json(problem->message) : json_null(), "files", files);
}

static fdotap_error *add_program(draft *self, const struct program_builds *program) {
    g_autoptr(program_profiles) profiles = NULL;
    TRY(program_profiles_write(&self->plan, program, true, &profiles));
    g_autoptr(fdotap_error) reason = why_unfit(self, profiles);
    enum fate fate = PUBLISHED;
    if (reason)
        fate = reason->code == FDOTAP_ERR_NO_SAMPLES ? THIN : FAILED;
    json_array_append_new(self->programs, program_to_json(program, profiles, fate, reason));
    if (program == self->main) {
        self->fate = fate;
        self->reason = error_in(g_steal_pointer(&reason), "%s", program->name);
        self->judged = profiles->best;
    }
    if (fate == PUBLISHED)
        g_ptr_array_add(self->fit, g_steal_pointer(&profiles));
    return NULL;
}

// The busiest executable, unless it only starts a library that does the work, as python does.
static const struct program_builds *main_program(const GPtrArray *programs) {
    enum { LAUNCHER_SHARE_DIVISOR = 20 };
    const struct program_builds *busiest = programs->pdata[0];
    for (size_t i = 0; i < programs->len; i++) {
        const struct program_builds *program = programs->pdata[i];
        if (program->is_executable && program->cycles >= busiest->cycles / LAUNCHER_SHARE_DIVISOR)
            return program;
    }
    return busiest;
}

static fdotap_error *write_json(const char *directory, const char *name, const json_t *value) {
    g_autofree char *path = g_build_filename(directory, name, NULL);
    g_autoptr(output) out = NULL;
    TRY(output_open(path, OUTPUT_SHARED, &out));
    json_dumpf(value, output_stream(out), JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    fputc('\n', output_stream(out));
    return output_commit(out);
}

// The verdict comes last, so whoever finds a new one finds its profiles too.
static fdotap_error *commit(const draft *self, json_t *summary) {
    const struct profile_plan *plan = &self->plan;
    g_autoptr(writer_job) job = NULL;
    TRY(conversion_find(plan->recording, self->judged, plan->options, &job));
    g_autoptr(report) found = NULL;
    TRY(report_around(job, PAGE_ROWS, &found));
    json_object_set_new(found->findings, "services", json_pack("[O]", summary));
    g_autofree char *path = g_build_filename(plan->directory, "report.html", NULL);
    g_autoptr(output) page = NULL;
    TRY(output_open(path, OUTPUT_SHARED, &page));
    const char *title = json_string_value(json_object_get(summary, "name"));
    report_write_page(found, title, false, output_stream(page));
    TRY(output_flush(page));
    for (size_t i = 0; i < self->fit->len; i++)
        TRY(program_profiles_commit(self->fit->pdata[i]));
    TRY(output_commit(page));
    json_t *verdict = json_object_get(found->findings, "verdict");
    json_object_set(summary, "level", json_object_get(verdict, "level"));
    json_auto_t *whole = json_copy(verdict);
    json_object_update_missing(whole, summary);
    return write_json(plan->directory, "verdict.json", whole);
}

// What has become of all services.
typedef struct tally {
    json_t *services;
    size_t counts[FATES];
    uint128 cycles[FATES];
    fdotap_error *reasons[FATES]; // Of the busiest service of each fate.
} tally;

static void tally_clear(tally *self) {
    json_decref(self->services);
    for (size_t i = 0; i < FATES; i++)
        fdotap_error_free(self->reasons[i]);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(tally, tally_clear)

static void note(tally *all, const struct service *service, enum fate fate, fdotap_error *reason) {
    g_autofree char *title = service_title(service);
    all->counts[fate]++;
    all->cycles[fate] = wide_add(all->cycles[fate], service->cycles);
    if (fate == PUBLISHED) {
        log_info("%s: published", title);
        return;
    }
    log_message(fate == FAILED ? FDOTAP_LOG_WARNING : FDOTAP_LOG_INFO, "%s: %s, not published: %s",
                title, fate_names[fate], reason->message);
    if (all->reasons[fate])
        fdotap_error_free(reason);
    else
        all->reasons[fate] = error_in(reason, "%s", title);
}

static void remove_if_empty(const char *directory, bool with_parent) {
    g_autofree char *parent = g_path_get_dirname(directory);
    if (rmdir(directory) == 0 && with_parent)
        rmdir(parent);
}

static fdotap_error *publish(const struct service *service, const struct publication *request,
                             tally *all) {
    g_autofree char *folder = folder_of(service);
    g_autofree char *directory = g_build_filename(request->directory, folder, NULL);
    if (g_mkdir_with_parents(directory, 0777) != 0)
        return error_from_errno(errno, "cannot create %s", directory);
    g_autoptr(fdotap_recording) own = recording_sum_of(service->parts);
    g_auto(draft) self = {
        .request = request,
        .plan = {.recording = own,
                 .formats = request->formats,
                 .options = request->options,
                 .names = NAMES_STABLE,
                 .directory = directory,
                 .min_samples = request->min_samples,
                 .required = request->required,
                 .done = g_hash_table_new(NULL, NULL)},
        .fit = g_ptr_array_new_with_free_func((GDestroyNotify)program_profiles_free),
        .programs = json_array(),
    };
    g_autoptr(GPtrArray) programs = programs_of(own);
    self.main = main_program(programs);
    for (size_t i = 0; i < programs->len; i++)
        TRY(add_program(&self, programs->pdata[i]));

    enum fate fate = self.fate;
    json_t *summary = service_to_json(service);
    json_array_append_new(all->services, summary);
    json_object_set_new(summary, "outcome", json_string(fate_names[fate]));
    json_object_set_new(summary, "folder", json_string(folder));
    json_object_set(summary, "programs", self.programs);
    if (fate == PUBLISHED) {
        TRY(commit(&self, summary));
    } else {
        json_object_set_new(summary, "problem", text_to_json(self.reason->message));
        g_ptr_array_set_size(self.fit, 0);
        remove_if_empty(directory, service->namespace);
    }
    note(all, service, fate, g_steal_pointer(&self.reason));
    return NULL;
}

static fdotap_error *shortfall_of(tally *all, const struct publication *request) {
    if (all->counts[FAILED] && request->needs_each_service)
        return error_in(g_steal_pointer(&all->reasons[FAILED]), "a selected service has failed");
    if (all->cycles[FAILED] > wide_add(all->cycles[PUBLISHED], all->cycles[THIN]))
        return error_in(g_steal_pointer(&all->reasons[FAILED]),
                        "most of the samples are of services that have failed");
    if (all->counts[PUBLISHED])
        return NULL;
    enum fate most = all->counts[FAILED] ? FAILED : THIN;
    if (all->reasons[most])
        return error_in(g_steal_pointer(&all->reasons[most]), "no service was published");
    return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "no binary of any service has samples"),
                           "check that the recorders run, and that their files arrive");
}

fdotap_error *publish_services(const fdotap_recording *recording, const struct publication *request,
                               fdotap_error **ret_shortfall) {
    g_autoptr(GPtrArray) services = recording_services(recording);
    g_auto(tally) all = {.services = json_array()};
    for (size_t i = 0; i < services->len; i++)
        TRY(publish(services->pdata[i], request, &all));
    TRY(write_json(request->directory, SUMMARY_NAME, all.services));
    log_info("services: %zu published, %zu thin, %zu failed; %s/" SUMMARY_NAME " has the details",
             all.counts[PUBLISHED], all.counts[THIN], all.counts[FAILED], request->directory);
    *ret_shortfall = shortfall_of(&all, request);
    return NULL;
}
