#include "writer/family.h"

#include "core/kernel_image.h"
#include "core/log.h"
#include "symbolizer/pseudo_probes.h"
#include "writer/evidence.h"
#include "writer/sample/gcc_lines.h"
#include "writer/sample/options.h"
#include "writer/sample/probes/recipe.h"
#include "writer/sample/readers.h"
#include "writer/sample/recipes.h"

#include <string.h>

static fdotap_error *write_profile(const sample_profile *profile, const executed_code *code,
                                   FILE *out) {
    if (!sample_profile_summarize(profile).records.total)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                         "%s: no samples fall in code that has source lines",
                                         code->path),
                               "record for longer");
    sample_profile_write(profile, out);
    return NULL;
}

// The compiler of most of the code that ran.
static const char *main_producer(const executed_code *code) {
    g_autoptr(GHashTable) weights = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    const char *best = "", *current = NULL;
    double best_weight = 0, *weight = NULL;
    for (size_t i = 0; i < code->stacks->count; i++) {
        const struct inline_scope *scope = code->stacks->locations[i].scope;
        if (!scope)
            continue;
        if (!weight || scope->function->producer != current) {
            current = scope->function->producer;
            if (!g_hash_table_contains(weights, current))
                g_hash_table_insert(weights, (void *)current, g_new0(double, 1));
            weight = g_hash_table_lookup(weights, current);
        }
        *weight += (double)instruction_at(code, i)->count;
        if (*weight > best_weight && (gcc_release(current) || strstr(current, "clang"))) {
            best = current;
            best_weight = *weight;
        }
    }
    return best;
}

// 0 if the producer is unknown.
static uint32_t gcov_version_read_by(const char *producer) {
    unsigned release = gcc_release(producer);
    if (!release)
        return *producer ? GCOV_VERSION_LLVM : 0;
    return release >= 16 ? 3 : release >= 12 ? 2 : 1;
}

// 0 for any other text.
static uint32_t parse_gcov_version(const char *text) {
    guint64 number;
    if (g_ascii_strcasecmp(text, "llvm") == 0)
        return GCOV_VERSION_LLVM;
    return g_ascii_string_to_unsigned(text, 10, 1, 3, &number, NULL) ? number : 0;
}

static fdotap_error *check_gcov_version(const char *text) {
    if (parse_gcov_version(text))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "'%s' is not a gcov version", text),
                           "use 1 (GCC 5 to 11), 2 (GCC 12 to 15), 3 (GCC 16) or llvm");
}

static fdotap_error *write_gcov(writer_job *job, FILE *out) {
    const executed_code *code;
    if (pseudo_probes_are_in(job->binary))
        return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                         "%s: its pseudo probes do not fit a gcov file",
                                         job->binary->path),
                               "use --" OUTPUT_LLVM);
    TRY(executed_code_of(job, &code));
    const char *asked = writer_job_option(job, OPTION_GCOV_VERSION);
    uint32_t natural = gcov_version_read_by(main_producer(code));
    uint32_t version = asked ? parse_gcov_version(asked) : natural;
    if (!version)
        return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                         "%s: cannot tell which compiler built it", code->path),
                               "choose with --" OPTION_GCOV_VERSION
                               ": 1 (GCC 5 to 11), 2 (GCC 12 to 15), 3 (GCC 16) "
                               "or llvm");
    if (natural == GCOV_VERSION_LLVM && version == natural && code->is_flow_sensitive)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "%s: its flow-sensitive discriminators do not fit a gcov file", code->path),
            "use --" OUTPUT_LLVM);
    if (natural && version != natural)
        log_warning("%s: the compiler that built it does not read gcov version %s; another one "
                    "will match the profile only in part",
                    code->path, asked);
    else if (!asked && version == GCOV_VERSION_LLVM)
        log_info("%s: built by LLVM, so the gcov file is in the variant that only LLVM reads",
                 code->path);

    g_autoptr(sample_profile) profile = NULL;
    if (natural == GCOV_VERSION_LLVM && version == natural) {
        profile = llvm_profile_of(code, (struct sample_encoding){SAMPLE_GCOV, version});
        llvm_profile_finish(profile, (struct llvm_recipe){0});
    } else {
        profile = gcc_profile_of(code, version);
    }
    return write_profile(profile, code, out);
}

// Clang takes a listed function without samples for cold. In a short recording, or one without
// branches, many functions that matter have none.
static bool wants_symbol_list(const writer_job *job, const executed_code *code) {
    if (writer_job_option(job, OPTION_LLVM_NO_SYMBOL_LIST))
        return false;
    if (writer_job_option(job, OPTION_LLVM_SYMBOL_LIST))
        return true;
    if (elf_is_kernel(job->binary)) // No workload covers its boot code, or its many drivers.
        return false;
    if (!code->is_estimated && evidence_of(job->recording, job->recorded).level == EVIDENCE_GOOD)
        return true;
    log_info(
        "%s: the recording is not good enough to show which functions never run, so the profile "
        "marks none as cold",
        code->path);
    return false;
}

static bool parse_context_use(const char *text, enum context_use *ret) {
    static const char *const names[] = {
        [CONTEXTS_INLINED] = LLVM_CONTEXTS_INLINED,
        [CONTEXTS_LTO] = LLVM_CONTEXTS_LTO,
        [CONTEXTS_ALL] = LLVM_CONTEXTS_ALL,
        [CONTEXTS_NONE] = LLVM_CONTEXTS_NONE,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        if (g_ascii_strcasecmp(text, names[i]) == 0) {
            *ret = i;
            return true;
        }
    }
    return false;
}

static fdotap_error *check_context_use(const char *text) {
    enum context_use use;
    if (parse_context_use(text, &use))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "'%s' is not a choice of contexts", text),
                           "use inlined, lto, all or none");
}

static fdotap_error *make_llvm_profile(const writer_job *job, const executed_code *code,
                                       struct sample_encoding encoding, sample_profile **ret) {
    const char *asked = writer_job_option(job, OPTION_LLVM_CONTEXTS);
    enum context_use use = CONTEXTS_INLINED;
    if (asked)
        parse_context_use(asked, &use);
    if (use == CONTEXTS_ALL && !code->contexts)
        log_warning("%s: the profile has no calling contexts, which need %s", code->path,
                    code->has_probes ? "a recording of branches with their call stacks"
                                     : "a build with -fpseudo-probe-for-profiling");
    if (code->has_probes)
        return probe_profile_of(code, use, encoding, ret);
    *ret = llvm_profile_of(code, encoding);
    return NULL;
}

static fdotap_error *write_llvm_as(writer_job *job, struct sample_encoding encoding, FILE *out) {
    const executed_code *code;
    TRY(executed_code_of(job, &code));
    struct llvm_recipe recipe = {
        .sums_totals = writer_job_option(job, OPTION_LLVM_SUM_TOTALS),
        .trims_cold = writer_job_option(job, OPTION_LLVM_TRIM_COLD),
    };
    g_autoptr(sample_profile) profile = NULL;
    TRY(make_llvm_profile(job, code, encoding, &profile));
    llvm_profile_finish(profile, recipe);
    if (encoding.format == SAMPLE_LLVM_EXTBINARY && !encoding.partial &&
        wants_symbol_list(job, code))
        llvm_profile_list_symbols(profile, code);
    return write_profile(profile, code, out);
}

static fdotap_error *write_llvm(writer_job *job, FILE *out) {
    struct sample_encoding encoding = {
        .format = SAMPLE_LLVM_EXTBINARY,
        .md5 = writer_job_option(job, OPTION_LLVM_MD5),
        .compressed = writer_job_option(job, OPTION_LLVM_COMPRESS),
        .partial = writer_job_option(job, OPTION_LLVM_PARTIAL),
    };
    return write_llvm_as(job, encoding, out);
}

static fdotap_error *write_llvm_text(writer_job *job, FILE *out) {
    return write_llvm_as(job, (struct sample_encoding){.format = SAMPLE_LLVM_TEXT}, out);
}

static const struct output_format outputs[] = {
    {OUTPUT_GCOV, "afdo", "AutoFDO profile for GCC's -fauto-profile", write_gcov,
     .is_source_level = true},
    {OUTPUT_LLVM, "prof", "Sample profile for Clang and rustc, as extbinary", write_llvm,
     .is_source_level = true},
    {OUTPUT_LLVM_TEXT, "proftext", "The same profile as text", write_llvm_text,
     .is_source_level = true},
    {0},
};

static const struct format_option options[] = {
    {OPTION_DWP, "FILE", "The package of split DWARF (default: BINARY.dwp)"},
    {OPTION_GCOV_VERSION, "1|2|3|llvm",
     "1 for GCC 5 to 11, 2 for GCC 12 to 15, 3 for GCC 16 (default: what the binary's compiler "
     "reads)",
     check_gcov_version},
    {OPTION_LLVM_CONTEXTS, "inlined|lto|all|none",
     "For a binary with pseudo probes: the calling contexts to keep (default: those that Clang "
     "should inline, if the recording has stacks)",
     check_context_use},
    {OPTION_LLVM_MD5, NULL, "With --llvm: store hashes instead of names"},
    {OPTION_LLVM_COMPRESS, NULL, "With --llvm: compress the sections"},
    {OPTION_LLVM_PARTIAL, NULL, "With --llvm: say that code without samples need not be cold"},
    {OPTION_LLVM_SYMBOL_LIST, NULL,
     "With --llvm: list the functions that never ran, which Clang then takes for cold (default: "
     "only if the recording is good)"},
    {OPTION_LLVM_NO_SYMBOL_LIST, NULL, "With --llvm: do not list the functions that never ran"},
    {OPTION_LLVM_SUM_TOTALS, NULL, "Make LLVM's totals the sums of their lines' counts"},
    {OPTION_LLVM_TRIM_COLD, NULL,
     "Leave the functions that LLVM takes for cold out of its profile"},
    {0},
};

const struct profile_family sample_family = {outputs, options, sample_readers,
                                             .is_concurrent = true};
