// What record says when it is done.
#include "cli/record.h"

#include "core/log.h"

#include <inttypes.h>
#include <math.h>

// Below these, even a small program's profile is mostly chance. `report` judges by evidence.
enum { LEAST_STACKS = 100, LEAST_BRANCHES = 100000, LEAST_PLAIN_SAMPLES = 1000 };

static void warn_if_short(const fdotap_recording *recording,
                          const struct fdotap_record_options *options) {
    uint64_t samples = fdotap_recording_samples(recording);
    uint64_t branches = recording_counter(recording, COUNTER_BRANCH_ENTRIES);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    if (!samples || (!binaries->len && !options->rotate_directory))
        return;
    double factor = branches
                        ? MAX((double)LEAST_STACKS / samples, (double)LEAST_BRANCHES / branches)
                        : (double)LEAST_PLAIN_SAMPLES / samples;
    if (factor > 1)
        log_warning("the run was too short for a usable profile: run at least %.0f times as long, "
                    "%s, or merge several recordings",
                    ceil(factor),
                    recording->modes & RECORDED_LOOKAHEAD ? "raise --overhead"
                                                          : "raise the rate with -F");
}

static char *shell_word(const char *path) {
    g_autofree char *word = g_strconcat(*path == '-' ? "./" : "", path, NULL);
    bool is_plain = !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./+")];
    return is_plain ? g_steal_pointer(&word) : g_shell_quote(word);
}

void record_summarize(const fdotap_recording *recording,
                      const struct fdotap_record_options *options, bool has_outputs) {
    warn_if_short(recording, options);
    uint64_t samples = fdotap_recording_samples(recording);
    uint64_t branches = recording_counter(recording, COUNTER_BRANCH_ENTRIES);
    const char *place = options->rotate_directory ?: options->output;
    g_autoptr(GString) line = g_string_new(NULL);
    g_string_printf(line, "captured %" PRIu64 " sample%s", samples, samples == 1 ? "" : "s");
    if (branches)
        g_string_append_printf(line, " with %" PRIu64 " branches", branches);
    g_string_append_printf(line, " in %.1f s to %s",
                           (double)recording_counter(recording, COUNTER_DURATION) / 1e9, place);
    g_autofree char *word = shell_word(place);
    if (!samples || g_str_equal(place, "-"))
        log_info("%s", line->str);
    else if (options->rotate_directory)
        log_info("%s; next: fdotap merge -o all.rec %s", line->str, word);
    else if (has_outputs)
        log_info("%s; next: fdotap report %s", line->str, word);
    else
        log_info("%s; next: fdotap convert %s %s", line->str, word,
                 options->flags & FDOTAP_RECORD_HEAP ? "--memprof app.profdata"
                                                     : "--bolt app.fdata");
}
