// What record says when it is done.
#include "cli/record.h"

#include "core/log.h"
#include "report/verdict.h"
#include "symbolizer/language.h"
#include "writer/binary_choice.h"
#include "writer/converter.h"

#include <inttypes.h>

// The binary that --binary names or, if that did not run, the default one. NULL without counts.
static const struct recorded_binary *judged_binary(const fdotap_recording *recording,
                                                   const fdotap_converter *converter) {
    const char *path = converter_option(converter, OPTION_BINARY);
    g_autoptr(elf_file) file = NULL;
    if (path)
        fdotap_error_free(elf_file_open(path, &file));
    if (file) {
        struct binary_id id = elf_file_id(file);
        const struct recorded_binary *named = g_tree_lookup(recording->binaries, &id);
        if (named && recorded_binary_has_counts(named))
            return named;
    }
    return recording_default_binary(recording);
}

static char *shell_word(const char *path) {
    g_autofree char *word = g_strconcat(*path == '-' ? "./" : "", path, NULL);
    bool is_plain = !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-./+")];
    return is_plain ? g_steal_pointer(&word) : g_shell_quote(word);
}

static const char *likeliest_output(const struct recorded_binary *binary,
                                    const struct fdotap_record_options *options) {
    if (options->flags & FDOTAP_RECORD_HEAP)
        return "--memprof app.profdata";
    g_autoptr(elf_file) file = NULL;
    if (binary)
        fdotap_error_free(elf_file_open(binary->path, &file));
    return file && language_is_go(file) ? "--go default.pgo" : "--bolt app.fdata";
}

void record_summarize(const fdotap_recording *recording,
                      const struct fdotap_record_options *options,
                      const fdotap_converter *converter) {
    // For an empty recording, the library has given the cause.
    const struct recorded_binary *binary = judged_binary(recording, converter);
    if (binary) {
        struct verdict verdict = verdict_of(recording, binary);
        verdict_log(&verdict);
    }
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
    else if (converter_has_outputs(converter))
        log_info("%s; next: fdotap report %s", line->str, word);
    else
        log_info("%s; next: fdotap convert %s %s", line->str, word,
                 likeliest_output(binary, options));
}
