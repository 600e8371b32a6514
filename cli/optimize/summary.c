#include "cli/optimize/summary.h"

#include "core/text.h"
#include "report/layout.h"
#include "report/verdict.h"

#include <math.h>

struct wording {
    const char *key, *text;
};

static const struct wording paces[] = {
    [PACE_FASTER] = {"faster", "is faster"},
    [PACE_WITHIN_NOISE] = {"within_noise", "is within noise of the original"},
    [PACE_SLOWER] = {"slower", "is slower"},
    {0},
};

static const struct wording findings[] = {
    [FINDING_SAME] = {"same", "the same"},
    [FINDING_DIFFERS] = {"differs", "differs"},
    [FINDING_VARIES] = {"varies", "not compared: it varies between runs of the original"},
    [FINDING_NOTHING] = {"nothing", "nothing to compare"},
    [FINDING_FIRST_DIFFERS] = {"first_run_differs",
                               "not proved: the first run differs from the later ones"},
    {0},
};

// NAN becomes null.
static json_t *pair_of(double before, double after, bool are_counts) {
    json_t *values[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        double value = side == ORIGINAL ? before : after;
        values[side] = isnan(value) ? json_null()
                       : are_counts ? json_integer((json_int_t)value)
                                    : json_real(value);
    }
    return json_pack("{so so}", "before", values[ORIGINAL], "after", values[OPTIMIZED]);
}

static json_t *subject_to_json(const struct outcome *outcome, const struct subject *subject,
                               layout *const layouts[SIDES]) {
    json_t *object =
        json_pack("{so so sb}", "input", text_to_json(subject->original->path), "output",
                  text_to_json(subject->destination), "optimized", !subject->is_copied);
    if (subject->is_copied)
        return object;
    const elf_file *files[SIDES] = {subject->original, subject->optimized};
    double lines[SIDES], pages[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        const struct footprint *hot =
            layouts[side] ? layout_footprint(layouts[side], files[side]) : NULL;
        lines[side] = hot ? (double)hot->lines : NAN;
        pages[side] = hot ? (double)hot->pages : NAN;
    }
    const fdotap_recording *training = outcome->training;
    struct verdict verdict = verdict_of(training, samples_in(training, subject->original));
    json_object_set_new(object, "verdict", verdict_to_json(&verdict));
    json_object_set_new(object, "hot_lines", pair_of(lines[ORIGINAL], lines[OPTIMIZED], true));
    json_object_set_new(object, "hot_pages", pair_of(pages[ORIGINAL], pages[OPTIMIZED], true));
    json_object_set_new(
        object, "file_size",
        pair_of((double)files[ORIGINAL]->size, (double)files[OPTIMIZED]->size, true));
    return object;
}

static json_t *timing_to_json(const struct timing *timing) {
    if (!timing)
        return json_null();
    json_t *object = pair_of(timing->seconds[ORIGINAL], timing->seconds[OPTIMIZED], false);
    json_object_update_new(object, json_pack("{si sf sf sf ss}", "runs", (int)timing->rounds,
                                             "change", timing->change.mean, "change_low",
                                             timing->change.low, "change_high", timing->change.high,
                                             "result", paces[timing->pace].key));
    return object;
}

static json_t *behaviour_to_json(const aspect_array *aspects) {
    if (!aspects)
        return json_null();
    json_t *list = json_array();
    for (size_t i = 0; i < aspects->count; i++) {
        const struct aspect *aspect = &aspects->items[i];
        json_array_append_new(list, json_pack("{so ss sb}", "name", text_to_json(aspect->name),
                                              "result", findings[aspect->finding].key,
                                              "times_ignored", aspect->original.has_times));
    }
    return json_pack("{sb so}", "proved", behaviour_is_proved(aspects), "compared", list);
}

fdotap_error *summary_make(const struct outcome *outcome, json_t **ret) {
    g_autoptr(GPtrArray) files = subjects_new_files(outcome->subjects);
    g_autoptr(layout) before = NULL;
    g_autoptr(layout) after = NULL;
    TRY(layout_measure(outcome->recordings[ORIGINAL], files, &before));
    if (outcome->recordings[OPTIMIZED])
        TRY(layout_measure(outcome->recordings[OPTIMIZED], files, &after));

    json_t *binaries = json_array();
    for (size_t i = 0; i < outcome->subjects->len; i++)
        json_array_append_new(binaries, subject_to_json(outcome, outcome->subjects->pdata[i],
                                                        (layout *[]){before, after}));
    json_t *taken =
        pair_of(layout_taken_branches(before), after ? layout_taken_branches(after) : NAN, false);
    *ret =
        json_pack("{ss si so so so so}", "mode", recording_mode_name(outcome->recordings[ORIGINAL]),
                  "recorded_runs", (int)outcome->recorded_runs, "binaries", binaries,
                  "taken_branches", taken, "time", timing_to_json(outcome->timing), "behaviour",
                  behaviour_to_json(outcome->behaviour));
    return NULL;
}

static const char *string_at(const json_t *object, const char *key) {
    return json_string_value(json_object_get(object, key));
}

static double number_at(const json_t *object, const char *key) {
    const json_t *value = json_object_get(object, key);
    return json_is_number(value) ? json_number_value(value) : NAN;
}

static const char *text_of(const struct wording *table, const char *key) {
    while (!g_str_equal(table->key, key))
        table++;
    return table->text;
}

static void print_pair(const char *label, const json_t *pair, int decimals, const char *unit) {
    double before = number_at(pair, "before"), after = number_at(pair, "after");
    if (!isnan(before) && !isnan(after))
        printf("%-15s %.*f before, %.*f after: %+.1f%% (%s)\n", label, decimals, before, decimals,
               after, 100 * (after / before - 1), unit);
}

static void print_binary(const json_t *binary) {
    if (!json_is_true(json_object_get(binary, "optimized")))
        return;
    g_autofree char *name = text_printable(string_at(binary, "output"));
    g_autofree char *hot = g_strdup_printf("that hold %g%% of what ran", 100 * HOT_SHARE);
    printf("%s\n%-15s %s\n", name, "  profile",
           string_at(json_object_get(binary, "verdict"), "level"));
    print_pair("  cache lines", json_object_get(binary, "hot_lines"), 0, hot);
    print_pair("  pages", json_object_get(binary, "hot_pages"), 0, hot);
    print_pair("  file size", json_object_get(binary, "file_size"), 0, "bytes");
}

static void print_behaviour(const json_t *behaviour) {
    bool is_proved = json_is_true(json_object_get(behaviour, "proved"));
    size_t index;
    const json_t *aspect;
    json_array_foreach(json_object_get(behaviour, "compared"), index, aspect) {
        const char *result = string_at(aspect, "result");
        const char *text = text_of(findings, result);
        bool is_same = g_str_equal(result, findings[FINDING_SAME].key);
        if (is_same && !is_proved)
            text = "equal, which alone proves little";
        else if (is_same && json_is_true(json_object_get(aspect, "times_ignored")))
            text = "the same, apart from printed times";
        g_autofree char *name = text_printable(string_at(aspect, "name"));
        printf("%-15s %s\n", name, text);
    }
}

void summary_print(const json_t *summary) {
    const json_t *binaries = json_object_get(summary, "binaries");
    const json_t *time = json_object_get(summary, "time");
    for (size_t i = 0; i < json_array_size(binaries); i++)
        print_binary(json_array_get(binaries, i));
    if (json_is_null(time))
        return;
    print_behaviour(json_object_get(summary, "behaviour"));
    print_pair("taken branches", json_object_get(summary, "taken_branches"), 1,
               "for each 1000 instructions");
    printf("%-15s %.4g s before, %.4g s after (%.0f runs of each)\n", "time",
           number_at(time, "before"), number_at(time, "after"), number_at(time, "runs"));
    g_autofree char *name = json_array_size(binaries) == 1
                                ? text_printable(string_at(json_array_get(binaries, 0), "output"))
                                : g_strdup("the new build");
    printf("%s %s: %+.1f%% time (95%% confidence interval %+.1f%% to %+.1f%%)\n", name,
           text_of(paces, string_at(time, "result")), 100 * number_at(time, "change"),
           100 * number_at(time, "change_low"), 100 * number_at(time, "change_high"));
}
