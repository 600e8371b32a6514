#include "report/verdict.h"

#include "core/log.h"
#include "core/text.h"

#include <math.h>

G_GNUC_PRINTF(3, 4) static void add_sentence(char *text, size_t size, const char *format, ...) {
    if (*text)
        g_strlcat(text, " ", size);
    size_t length = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    g_vsnprintf(text + length, size - length, format, arguments);
    va_end(arguments);
}

#define ADD(text, ...) add_sentence(text, sizeof(text), __VA_ARGS__)

static const char *unit_of(const struct evidence *found) {
    return found->has_branches ? "branches" : "samples";
}

// Sampling error falls with the square root of the number of samples.
static double length_factor(const struct evidence *found) {
    double for_overlap = pow((1 - found->overlap) / (1 - EVIDENCE_GOOD_OVERLAP), 2);
    double for_samples = found->samples_for_good / fmax(found->samples, 1);
    double factor = fmax(for_overlap, for_samples);
    double step = factor < 10 ? 0.5 : pow(10, floor(log10(factor))); // It is a rough figure.
    return factor <= 1 ? 1 : ceil(factor / step) * step;
}

static void explain_few_samples(struct verdict *verdict, const fdotap_recording *recording) {
    const struct evidence *found = &verdict->evidence;
    double all = (double)fdotap_recording_samples(recording);
    double elsewhere = all > 0 ? 1 - (double)verdict->binary->samples / all : 0;
    if (elsewhere < 0.5 || all * found->share_of_counts < found->samples_for_good) {
        ADD(verdict->reason,
            "The run was too short: it has %.0f of the %d samples needed for a good profile.",
            found->samples, found->samples_for_good);
        return;
    }
    ADD(verdict->reason,
        "It has %.0f of the %d samples needed, and %.1f%% of the samples are elsewhere.",
        found->samples, found->samples_for_good, 100 * elsewhere);
    ADD(verdict->advice, "Check with 'fdotap report' that this is the binary to optimize.");
}

static void judge_length(struct verdict *verdict, const fdotap_recording *recording) {
    const struct evidence *found = &verdict->evidence;
    if (found->samples < found->samples_for_good)
        explain_few_samples(verdict, recording);
    else
        ADD(verdict->reason, "Two random halves of its %s overlap by %.1f%%, and %.0f%% is %s.",
            unit_of(found), floor(1000 * found->overlap + 1e-6) / 10, 100 * EVIDENCE_GOOD_OVERLAP,
            found->overlap < EVIDENCE_GOOD_OVERLAP ? "needed" : "enough");
    double factor = length_factor(found);
    verdict->length_factor = factor;
    if (factor == 1)
        return;
    // Merge weights multiply the duration as they do the counts. Traces weigh unequally anyway, so
    // there the two cannot be told apart.
    double seconds = (double)recording_counter(recording, COUNTER_DURATION) / 1e9;
    double wanted = factor * seconds * found->share_of_counts;
    g_autofree char *in_all = g_strdup_printf(" (%.*f s in all)", wanted < 10, fmax(wanted, 0.1));
    ADD(verdict->advice, "Record about %g times as long%s, or merge more recordings.", factor,
        wanted > 0 && !(recording->modes & RECORDED_LOOKAHEAD) ? in_all : "");
    if (recording->modes & RECORDED_LOOKAHEAD)
        ADD(verdict->advice, "A higher --overhead gives more traces in the same time.");
}

struct verdict verdict_of(const fdotap_recording *recording, const struct recorded_binary *binary) {
    if (!binary)
        binary = recording_default_binary(recording);
    struct verdict verdict = {.evidence = evidence_of(recording, binary), .length_factor = 1};
    const struct evidence *found = &verdict.evidence;
    verdict.level = found->level;
    if (verdict.level == EVIDENCE_EMPTY) {
        ADD(verdict.reason, "No code was sampled in %s binary.", binary ? "the" : "any");
        ADD(verdict.advice, "Record while the program is busy.");
        return verdict;
    }
    verdict.binary = binary;
    judge_length(&verdict, recording);
    if (!found->has_branches) {
        ADD(verdict.reason, "It has no branches, only sampled instructions.");
        ADD(verdict.advice, "For branches, record with --mode lookahead or hardware.");
    }
    if (found->is_mixed) {
        ADD(verdict.reason, "Some of its recordings have branches and some have none.");
        ADD(verdict.advice, "Choose which to use with convert's --counts.");
    }
    if (found->lost > EVIDENCE_HARMFUL_LOSS) {
        ADD(verdict.reason, "%.0f%% of the samples were lost.", 100 * found->lost);
        ADD(verdict.advice, "Sample less often, with -F or -c.");
    }
    return verdict;
}

void verdict_log(const struct verdict *verdict) {
    g_autofree char *name = verdict->binary ? g_path_get_basename(verdict->binary->path) : NULL;
    log_message(verdict->level < EVIDENCE_FAIR ? FDOTAP_LOG_WARNING : FDOTAP_LOG_INFO,
                "verdict%s%s: %s. %s%s%s", name ? " for " : "", name ?: "",
                evidence_level_name(verdict->level), verdict->reason, *verdict->advice ? " " : "",
                verdict->advice);
}

json_t *verdict_to_json(const struct verdict *verdict) {
    static const char *const openings[] = {
        [EVIDENCE_EMPTY] = "There is nothing to optimize with.",
        [EVIDENCE_THIN] = "Too thin to rely on.",
        [EVIDENCE_FAIR] = "Usable, but some of the gain will be missed.",
        [EVIDENCE_GOOD] = "Good enough: a longer recording of this workload would add little."};
    const struct evidence *found = &verdict->evidence;
    const struct recorded_binary *binary = verdict->binary;
    g_autofree char *summary =
        g_strjoin(" ", openings[verdict->level], *verdict->advice ? verdict->advice : NULL, NULL);
    json_t *object =
        json_pack("{ss ss ss ss}", "level", evidence_level_name(verdict->level), "summary", summary,
                  "reason", verdict->reason, "advice", verdict->advice);
    json_object_set_new(object, "binary", binary ? text_to_json(binary->path) : json_null());
    json_object_set_new(object, "unit", json_string(unit_of(found)));
    json_object_set_new(object, "effective_samples", json_real(found->samples));
    json_object_set_new(object, "overlap", json_real(found->overlap));
    json_object_set_new(object, "length_factor",
                        binary ? json_real(verdict->length_factor) : json_null());
    json_object_set_new(object, "lost_share", json_real(found->lost));
    return object;
}
