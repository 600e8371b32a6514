// Stands in for llvm-profgen: the same flags, and the same profile.
#include "cli/cli.h"

#include "cli/drop_in.h"
#include "cli/sample_tools.h"
#include "writer/binary_choice.h"
#include "writer/sample/options.h"

struct request {
    struct sample_job job;
    const char *perf_data, *perf_script, *counts, *format, *debug_binary, *package;
    bool uses_offsets, counts_from_first_segment;
    bool md5, lists_symbols, sums_totals, trims_cold;
    bool preinlines, nests;
};

static fdotap_error *parse_request(int argc, char **argv, struct request *r) {
    static const char *const no_trimming = "the pre-inliner keeps only the contexts that matter";
    const struct drop_in_flag flags[] = {
        {"binary", DROP_IN_TEXT, &r->job.binary, "The program"},
        {"output|o", DROP_IN_TEXT, &r->job.output, "The profile; - is standard output"},
        {"perfdata|pd", DROP_IN_TEXT, &r->perf_data, "perf.data, or a recording"},
        {"perfscript|ps", DROP_IN_TEXT, &r->perf_script, "Branch stacks as perf script prints"},
        {"unsymbolized-profile|up", DROP_IN_TEXT, &r->counts, "Counted ranges and branches"},
        {"format", DROP_IN_TEXT, &r->format, "extbinary (the default), or text"},
        {"pid", DROP_IN_NUMBER, &r->job.pid, "Only this process's samples"},
        {"debug-binary", DROP_IN_TEXT, &r->debug_binary, "The file with the debug information"},
        {"dwp", DROP_IN_TEXT, &r->package, "The DWARF package (default BINARY.dwp)"},
        {"use-offset", DROP_IN_SWITCH, &r->uses_offsets, "=0: the counts have whole addresses"},
        {"use-first-loadable-segment-as-base", DROP_IN_SWITCH, &r->counts_from_first_segment,
         "The counts' offsets start there, not at the code"},
        {"ignore-stack-samples", DROP_IN_SWITCH, &r->job.ignores_stacks, "Skip call stacks"},
        {"use-md5", DROP_IN_SWITCH, &r->md5, "Store hashes instead of names"},
        {"populate-profile-symbol-list", DROP_IN_SWITCH, &r->lists_symbols, "List all functions"},
        {"update-total-samples", DROP_IN_SWITCH, &r->sums_totals, "Totals are sums of lines"},
        {"trim-cold-profile", DROP_IN_SWITCH, &r->trims_cold, "Leave cold functions out"},
        {"csspgo-preinliner", DROP_IN_SWITCH, &r->preinlines,
         "=0: keep every calling context, whole"},
        {"gen-cs-nested-profile", DROP_IN_SWITCH, &r->nests, "=0: the same"},
        {"show-density"},
        {"show-detailed-warning"},
        {"show-mmap-events"},
        {"time-profgen"},
        {"profile-density-threshold", DROP_IN_TEXT},
        {"profile-density-cutoff-hot", DROP_IN_TEXT},
        {"skip-symbolization", .harmless = "false",
         .refusal = "keep a recording instead: fdotap merge -o app.rec perf.data"},
        {"kernel"}, // The binary itself tells.
        {"fill-zero-for-all-funcs", .harmless = "false",
         .refusal = "--populate-profile-symbol-list also tells Clang what never ran"},
        {"use-dwarf-correlation", .refusal = "for a profile of lines, build without pseudo probes",
         .harmless = "false"},
        {"infer-missing-frames", .refusal = "without the frames of tail calls, contexts are wrong",
         .harmless = "true"},
        {"csprof-merge-cold-context", .refusal = no_trimming, .harmless = "false"},
        {"csprof-max-context-depth", DROP_IN_TEXT, .refusal = no_trimming},
        {"csprof-max-cold-context-depth", DROP_IN_TEXT, .refusal = no_trimming},
        {0},
    };
    const struct drop_in tool = {
        "llvm-profgen", "--binary=FILE --perfdata=FILE --output=FILE [FLAG...]",
        "Writes the sample profile of Clang and rustc, with the flags of llvm-profgen.",
        "fdotap llvm-profgen --binary=./app --perfdata=perf.data --output=app.prof", flags};
    TRY(drop_in_parse(&tool, argc, argv));
    if (!r->job.binary || !r->job.output)
        return drop_in_missing(&tool, !r->job.binary ? "--binary" : "--output");
    if (!r->perf_data && !r->perf_script && !r->counts)
        return drop_in_missing(&tool, "--perfdata, --perfscript or --unsymbolized-profile");
    return NULL;
}

static fdotap_error *choose_input(struct request *r) {
    if (!!r->perf_data + !!r->perf_script + !!r->counts > 1)
        return error_new(FDOTAP_ERR_USAGE,
                         "give only one of --perfdata, --perfscript and --unsymbolized-profile");
    r->job.input = r->perf_data ?: r->perf_script ?: r->counts;
    if (!r->perf_data)
        r->job.kind = r->counts ? SAMPLE_INPUT_COUNTS : SAMPLE_INPUT_PERF_SCRIPT;
    if (r->uses_offsets)
        r->job.base = r->counts_from_first_segment ? BASE_FIRST_SEGMENT : BASE_FIRST_CODE;
    return NULL;
}

static fdotap_error *choose_format(struct request *r) {
    bool is_text = g_str_equal(r->format, "text");
    if (!is_text && !g_str_equal(r->format, "extbinary"))
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "fdotap cannot honour --format=%s", r->format),
            "use extbinary, which every Clang since 10 reads, or text");
    r->job.format = is_text ? OUTPUT_LLVM_TEXT : OUTPUT_LLVM;
    return NULL;
}

// These flags mean nothing without probes and stacks. llvm-profgen always counts on LTO.
static const char *choose_contexts(const struct request *r) {
    if (r->job.ignores_stacks)
        return LLVM_CONTEXTS_NONE;
    return r->preinlines && r->nests ? LLVM_CONTEXTS_LTO : LLVM_CONTEXTS_ALL;
}

fdotap_error *command_llvm_profgen(int argc, char **argv, int *ret_status) {
    struct request r = {
        .format = "extbinary", .uses_offsets = true, .preinlines = true, .nests = true};
    TRY(parse_request(argc, argv, &r));
    TRY(choose_input(&r));
    TRY(choose_format(&r));

    g_autoptr(fdotap_converter) converter = fdotap_converter_new();
    if (r.debug_binary)
        TRY(fdotap_converter_set(converter, OPTION_DEBUG_FILE, r.debug_binary));
    if (r.package)
        TRY(fdotap_converter_set(converter, OPTION_DWP, r.package));
    TRY(fdotap_converter_set(converter, OPTION_LLVM_CONTEXTS, choose_contexts(&r)));
    TRY(converter_set_if(converter, OPTION_LLVM_MD5, r.md5));
    TRY(converter_set_if(converter, OPTION_LLVM_SYMBOL_LIST, r.lists_symbols));
    TRY(converter_set_if(converter, OPTION_LLVM_NO_SYMBOL_LIST, !r.lists_symbols));
    TRY(converter_set_if(converter, OPTION_LLVM_SUM_TOTALS, r.sums_totals));
    TRY(converter_set_if(converter, OPTION_LLVM_TRIM_COLD, r.trims_cold));
    return sample_job_run(&r.job, converter);
}
