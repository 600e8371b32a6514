#include "report/verdict.h"

#include "core/numbers.h"
#include "core/text.h"

#include <inttypes.h>
#include <math.h>

#define GOOD_OVERLAP 0.90
#define FAIR_OVERLAP 0.80
#define MIN_SAMPLES 100  // Fewer may agree by luck, and miss whole phases of the program.
#define ENOUGH_COUNTS 50 // For a function.
#define NOTABLE_SHARE 0.05
#define HARMFUL_LOSS 0.25 // Losses come in bursts, which both halves miss alike.

enum level { LEVEL_EMPTY, LEVEL_THIN, LEVEL_FAIR, LEVEL_GOOD };
static const char *const level_names[] = {"empty", "thin", "fair", "good"};

struct evidence {
    const struct binary_view *view;
    bool has_branches;
    double overlap, lost, unattributed, kernel;
    size_t functions, functions_with_enough;
    double share_with_enough;
};

// The sum, over all places, of the smaller of the place's shares in the two halves.
static double overlap_of_halves(const GArray *counts) {
    const struct view_count *rows = (const void *)counts->data;
    double all = 0, second = 0, overlap = 0;
    for (size_t i = 0; i < counts->len; i++) {
        all += (double)rows[i].count;
        second += (double)MIN(rows[i].second_half, rows[i].count);
    }
    for (size_t i = 0; i < counts->len && second > 0 && second < all; i++) {
        uint64_t half = MIN(rows[i].second_half, rows[i].count);
        overlap += fmin((double)(rows[i].count - half) / (all - second), (double)half / second);
    }
    return fmin(overlap, 1);
}

static void count_functions(const GArray *functions, struct evidence *found) {
    double all = 0, enough = 0;
    for (size_t i = 0; i < functions->len; i++) {
        const struct hot_function *function = &g_array_index(functions, struct hot_function, i);
        uint64_t count = found->has_branches ? function->branches : function->samples;
        if (function->view != found->view || !function->symbol || !count)
            continue;
        found->functions++;
        all += (double)count;
        if (count >= ENOUGH_COUNTS) {
            found->functions_with_enough++;
            enough += (double)count;
        }
    }
    found->share_with_enough = all > 0 ? enough / all : 0;
}

static double share(uint64_t part, uint64_t whole) {
    return whole ? (double)part / (double)whole : 0;
}

static struct evidence weigh(const fdotap_recording *recording, const struct binary_view *view,
                             const GArray *functions) {
    uint64_t samples = recording_counter(recording, COUNTER_SAMPLES);
    uint64_t lost = recording_counter(recording, COUNTER_LOST);
    struct evidence found = {
        .lost = share(lost, saturating_add(samples, lost)),
        .unattributed = share(recording_counter(recording, COUNTER_UNATTRIBUTED), samples),
        .kernel = share(recording_counter(recording, COUNTER_KERNEL_SAMPLES), samples)};
    if (!view || (!view->branches->len && !view->ips->len))
        return found;
    found.view = view;
    found.has_branches = view->branches->len > 0;
    g_autoptr(GArray) counts = view_counts(view, found.has_branches);
    found.overlap = overlap_of_halves(counts);
    count_functions(functions, &found);
    return found;
}

static enum level level_of(const struct evidence *found) {
    if (!found->view)
        return LEVEL_EMPTY;
    if (found->overlap < FAIR_OVERLAP || found->view->recorded->samples < MIN_SAMPLES)
        return LEVEL_THIN;
    if (found->overlap < GOOD_OVERLAP || found->lost > HARMFUL_LOSS || !found->has_branches)
        return LEVEL_FAIR;
    return LEVEL_GOOD;
}

// Sampling error falls with the square root of the number of samples.
static double length_factor(const struct evidence *found) {
    double factor = fmax(pow((1 - found->overlap) / (1 - GOOD_OVERLAP), 2),
                         (double)MIN_SAMPLES / (double)MAX(found->view->recorded->samples, 1));
    double unit = factor < 10 ? 0.5 : pow(10, floor(log10(factor))); // It is a rough figure.
    return factor <= 1 ? 1 : ceil(factor / unit) * unit;
}

static char *summarize(const struct evidence *found, enum level level, double factor,
                       double seconds) {
    static const char *const openings[] = {
        [LEVEL_THIN] = "Too thin to rely on.",
        [LEVEL_FAIR] = "Usable, but some of the gain will be missed.",
        [LEVEL_GOOD] = "Good enough: a longer recording of this workload would add little."};
    if (level == LEVEL_EMPTY)
        return g_strdup("No code was sampled in any binary. Record while the program is busy.");
    GString *text = g_string_new(openings[level]);
    if (factor > 1) {
        g_string_append_printf(text, " Record about %g times as long", factor);
        if (seconds > 0)
            g_string_append_printf(text, " (%.*f s in all)", factor * seconds < 10,
                                   fmax(factor * seconds, 0.1));
        g_string_append(text, ", or merge more recordings.");
    }
    return g_string_free(text, false);
}

G_GNUC_PRINTF(2, 3) static void add_note(json_t *notes, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *note = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    json_array_append_new(notes, text_to_json(note));
}

static json_t *notes_on(const fdotap_recording *recording, const struct evidence *found) {
    json_t *notes = json_array();
    const struct binary_view *view = found->view;
    if (view && !found->has_branches)
        add_note(notes, "There are no branches, only sampled instructions, which give a much "
                        "smaller gain. Record with --mode lookahead or hardware.");
    if (found->lost > NOTABLE_SHARE)
        add_note(notes, "%.0f%% of the samples were lost. Sample less often, with -F or -c.",
                 100 * found->lost);
    uint64_t throttles = recording_counter(recording, COUNTER_THROTTLES);
    if (throttles)
        add_note(notes, "The kernel throttled sampling %" PRIu64 " times. Sample less often.",
                 throttles);
    if (found->unattributed > NOTABLE_SHARE)
        add_note(
            notes,
            "%.0f%% of the samples are in generated or unmapped code, which no profile covers.",
            100 * found->unattributed);
    if (found->kernel > 0.5)
        add_note(notes, "%.0f%% of the samples are in the kernel, which no profile covers.",
                 100 * found->kernel);
    if (!view)
        return notes;
    double own = share(view->recorded->samples, recording_counter(recording, COUNTER_SAMPLES));
    if (own < 0.5)
        add_note(notes, "%s has only %.0f%% of the samples. --binary judges another.", view->name,
                 100 * own);
    if (!view->job)
        add_note(notes, "Function names are missing: %s. Name the file with --binary.",
                 view->absence);
    else if (!symbols_are_complete(view->symbols))
        add_note(notes, "%s is stripped. Name its unstripped twin with --binary.", view->name);
    return notes;
}

json_t *verdict_to_json(const fdotap_recording *recording, const GPtrArray *views,
                        const GArray *functions) {
    struct evidence found = weigh(recording, views_main(views), functions);
    enum level level = level_of(&found);
    double factor = found.view ? length_factor(&found) : 0;
    double seconds = (double)recording_counter(recording, COUNTER_DURATION) / 1e9;
    g_autofree char *summary = summarize(&found, level, factor, seconds);
    return json_pack(
        "{ss ss so ss sf so sI sI si sf sf sf so}", "level", level_names[level], "summary", summary,
        "binary", found.view ? text_to_json(found.view->recorded->path) : json_null(), "unit",
        found.has_branches ? "branches" : "samples", "overlap", found.overlap, "length_factor",
        found.view ? json_real(factor) : json_null(), "functions", (json_int_t)found.functions,
        "functions_with_enough", (json_int_t)found.functions_with_enough, "enough", ENOUGH_COUNTS,
        "share_with_enough", found.share_with_enough, "lost_share", found.lost,
        "unattributed_share", found.unattributed, "notes", notes_on(recording, &found));
}
