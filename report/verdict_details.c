#include "report/verdict_details.h"

#include "core/text.h"

#define ENOUGH_COUNTS 50 // For a function.
#define NOTABLE_SHARE 0.05

static double share_of_samples(const fdotap_recording *recording, uint64_t part) {
    uint64_t samples = fdotap_recording_samples(recording);
    return samples ? (double)part / (double)samples : 0;
}

static double counter_share(const fdotap_recording *recording, const char *name) {
    return share_of_samples(recording, recording_counter(recording, name));
}

static json_t *covered_functions(const struct evidence *found, const struct binary_view *view,
                                 const GArray *functions) {
    json_int_t ran = 0, covered = 0;
    double all = 0, enough = 0;
    for (size_t i = 0; view && i < functions->len; i++) {
        const struct hot_function *function = &g_array_index(functions, struct hot_function, i);
        double count = found->has_branches ? (double)function->branches / view->branch_scale
                                           : (double)function->samples / view->sample_scale;
        if (function->view != view || !function->symbol || count == 0)
            continue;
        ran++;
        all += count;
        if (count * found->share_of_counts + 0.5 >= ENOUGH_COUNTS) {
            covered++;
            enough += count;
        }
    }
    return json_pack("{sI sI si sf}", "functions", ran, "functions_with_enough", covered, "enough",
                     ENOUGH_COUNTS, "share_with_enough", all > 0 ? enough / all : 0);
}

G_GNUC_PRINTF(2, 3) static void add_note(json_t *notes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(notes, text_to_json(note));
}

static void note_the_run(json_t *notes, const fdotap_recording *recording, double lost) {
    if (lost > NOTABLE_SHARE && lost <= EVIDENCE_HARMFUL_LOSS)
        add_note(notes, "%.0f%% of the samples were lost. Sample less often, with -F or -c.",
                 100 * lost);
    if (recording_counter(recording, COUNTER_THROTTLES))
        add_note(notes, "The kernel throttled sampling. Sample less often, with -F or -c.");
    double unattributed = counter_share(recording, COUNTER_UNATTRIBUTED);
    if (unattributed > NOTABLE_SHARE)
        add_note(
            notes,
            "%.0f%% of the samples are in generated or unmapped code, which no profile covers.",
            100 * unattributed);
    double kernel = counter_share(recording, COUNTER_KERNEL_SAMPLES);
    if (kernel > 0.5)
        add_note(notes,
                 "%.0f%% of the samples are in the kernel, which no program's profile covers.",
                 100 * kernel);
    double assumed = counter_share(recording, COUNTER_ASSUMED_RATE);
    if (assumed > 0 && assumed < 1)
        add_note(notes,
                 "%.0f%% of the samples come from inputs that do not say their rate, and are "
                 "weighed as if taken at the default rate for a command.",
                 100 * assumed);
}

static void note_the_binary(json_t *notes, const fdotap_recording *recording,
                            const struct binary_view *main, const GPtrArray *views) {
    double own = share_of_samples(recording, main->samples);
    if (own < 0.5)
        add_note(notes, "%s has only %.0f%% of the samples. --binary judges another.", main->name,
                 100 * own);
    size_t builds = 0;
    for (size_t i = 0; i < views->len; i++)
        builds += g_str_equal(((const struct binary_view *)views->pdata[i])->name, main->name);
    if (builds > 1)
        add_note(notes, "The recording has %zu builds of %s, and this verdict is for one of them.",
                 builds, main->name);
    if (!main->job)
        add_note(notes, "Function names are missing: %s. Name the file with --binary.",
                 main->absence);
    else if (!symbols_are_complete(main->symbols))
        add_note(notes, "%s is stripped. Name its unstripped twin with --binary.", main->name);
}

json_t *verdict_details_to_json(const struct verdict *verdict, const fdotap_recording *recording,
                                const GPtrArray *views, const GArray *functions) {
    const struct binary_view *main = verdict->binary ? binary_views_main(views) : NULL;
    json_t *notes = json_array();
    if (main && !verdict->evidence.has_branches)
        add_note(notes, "Sampled instructions give a much smaller gain than the branches of --mode "
                        "lookahead or hardware.");
    note_the_run(notes, recording, verdict->evidence.lost);
    if (main)
        note_the_binary(notes, recording, main, views);
    json_t *object = verdict_to_json(verdict);
    json_object_update_new(object, covered_functions(&verdict->evidence, main, functions));
    json_object_set_new(object, "unattributed_share",
                        json_real(counter_share(recording, COUNTER_UNATTRIBUTED)));
    json_object_set_new(object, "notes", notes);
    return object;
}
