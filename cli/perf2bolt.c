// Stands in for perf2bolt: the same flags, and the same fdata.
#include "cli/cli.h"

#include "cli/drop_in.h"
#include "cli/llvm_bolt.h"
#include "collector/import/load.h"
#include "collector/import/perf_data/reader.h"
#include "core/log.h"
#include "core/output.h"
#include "writer/binary_choice.h"
#include "writer/bolt/preagg.h"

#include <inttypes.h>
#include <unistd.h>

#define NO_LIMIT UINT64_MAX

struct request {
    const char *binary, *input, *output, *yaml_output, *format;
    bool is_pre_aggregated, wants_samples, wants_loads, ignores_build_id;
    uint64_t pid, max_samples;
};

static bool is_filtered(const struct request *r) {
    return r->pid || r->max_samples != NO_LIMIT;
}

static fdotap_error *cannot_filter(const struct request *r, const char *kind) {
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "fdotap cannot honour %s: %s is %s",
                                     r->pid ? "--pid" : "--max-samples", r->input, kind),
                           "it holds sums, not single samples; filter a perf.data file instead");
}

static fdotap_error *parse_request(int argc, char **argv, struct request *r) {
    static const char *const needs_perf =
        "have 'perf inject --itrace=... --strip' write the branch stacks, and convert its output";
    const struct drop_in_flag flags[] = {
        {"p|perfdata", DROP_IN_TEXT, &r->input, "perf.data, or a recording"},
        {"o", DROP_IN_TEXT, &r->output, "The profile; - is standard output"},
        {"nl|ba|basic-events", DROP_IN_SWITCH, &r->wants_samples, "Count samples, not branches"},
        {"pa", DROP_IN_SWITCH, &r->is_pre_aggregated, "The input is pre-aggregated text"},
        {"pid", DROP_IN_NUMBER, &r->pid, "Only this process's samples"},
        {"max-samples", DROP_IN_NUMBER, &r->max_samples, "Only the first so many samples"},
        {"ignore-build-id", DROP_IN_SWITCH, &r->ignores_build_id, "Match the binary by name"},
        {"parse-mem-profile", DROP_IN_SWITCH, &r->wants_loads, "=0 leaves memory records out"},
        {"profile-format", DROP_IN_TEXT, &r->format, "fdata, or yaml (runs llvm-bolt)"},
        {"w", DROP_IN_TEXT, &r->yaml_output, "Also write YAML (runs llvm-bolt)"},
        {"aggregate-only"},
        {"strict"},
        {"lite"},
        {"relocs"},
        {"no-threads"},
        {"show-density"},
        {"time-aggr"},
        {"time-rewrite"},
        {"thread-count", DROP_IN_NUMBER},
        {"v", DROP_IN_NUMBER},
        {"skip-funcs", DROP_IN_TEXT},
        {"skip-funcs-file", DROP_IN_TEXT},
        {"profile-density-threshold", DROP_IN_TEXT},
        {"itrace", DROP_IN_TEXT, .refusal = needs_perf, .harmless = ""},
        {"spe", .refusal = "Arm SPE is not supported yet", .harmless = "false"},
        {"ignore-interrupt-lbr", .refusal = "the kernel's entries are always left out",
         .harmless = "true"},
        {"filter-mem-profile", .refusal = "heap and stack addresses are never kept",
         .harmless = "true"},
        {"impute-trace-fall-through", .refusal = "only fall-throughs that were seen are counted",
         .harmless = "false"},
        {"allow-stripped", .refusal = "name the binary's unstripped twin", .harmless = "false"},
        {0},
    };
    const struct drop_in tool = {"perf2bolt",
                                 "[FLAG...] -p INPUT -o PROFILE BINARY",
                                 "Writes llvm-bolt's profile, with the flags of perf2bolt.",
                                 "fdotap perf2bolt -p perf.data -o app.fdata ./app",
                                 flags,
                                 &r->binary};
    TRY(drop_in_parse(&tool, argc, argv));
    if (!r->binary || !r->input || !r->output)
        return drop_in_missing(&tool, !r->binary ? "the binary" : !r->input ? "-p" : "-o");
    return NULL;
}

static fdotap_error *check_output(const struct request *r, const char *path) {
    if (!path || g_str_equal(path, "-") ||
        (!paths_collide(path, r->binary) && !paths_collide(path, r->input)))
        return NULL;
    return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s is an input too", path),
                           "name another file for the profile");
}

static fdotap_error *check_request(const struct request *r) {
    if (!g_str_equal(r->format, "fdata") && !g_str_equal(r->format, "yaml"))
        return error_new(FDOTAP_ERR_USAGE, "--profile-format takes fdata or yaml, not '%s'",
                         r->format);
    if (r->pid > UINT32_MAX)
        return error_new(FDOTAP_ERR_USAGE, "--pid %" PRIu64 " is no process id", r->pid);
    if (!r->max_samples)
        return error_new(FDOTAP_ERR_USAGE, "--max-samples 0 would leave the profile empty");
    if (r->is_pre_aggregated && is_filtered(r))
        return cannot_filter(r, "pre-aggregated");
    return check_output(r, r->output) ?: check_output(r, r->yaml_output);
}

// Where perf2bolt would write an empty file for want of -nl, this writes the samples.
static fdotap_error *build(const struct request *r, const elf_file *binary,
                           struct bolt_counts counts, fdata **ret) {
    g_autoptr(GArray) none = g_array_new(false, false, sizeof(struct branch_count));
    if (r->wants_samples)
        counts.branches = none;
    else if (!counts.branches->len && counts.ips->len)
        log_warning("%s has no branch stacks, so the profile counts samples, as with -nl",
                    r->input);
    if (!r->wants_loads || !counts.branches->len || (counts.accesses && !counts.accesses->len))
        counts.accesses = NULL;
    return bolt_profile_build(binary, &counts, ret);
}

static fdotap_error *build_from_text(const struct request *r, fdata **ret) {
    g_autoptr(input) in = NULL;
    g_autoptr(GBytes) text = NULL;
    g_autoptr(preagg) counts = NULL;
    g_autoptr(elf_file) binary = NULL;
    TRY(elf_file_open(r->binary, &binary));
    TRY(input_open(r->input, &in));
    TRY(input_contents(in, &text));
    TRY(error_in(preagg_parse(&counts, g_bytes_get_data(text, NULL), g_bytes_get_size(text), 1),
                 "%s", in->name));
    g_autoptr(GArray) branches = preagg_branches(counts);
    g_autoptr(GArray) samples = preagg_samples(counts);
    return build(r, binary, (struct bolt_counts){branches, samples, .event = counts->event}, ret);
}

static fdotap_error *load_recording(const struct request *r, fdotap_recording **ret) {
    g_autoptr(input) in = NULL;
    TRY(input_open(r->input, &in));
    if (!is_filtered(r))
        return recording_load_input(in, ret);
    if (!perf_data_recognizes(in))
        return cannot_filter(r, "not perf.data");
    struct perf_data_filter filter = {r->pid, r->max_samples == NO_LIMIT ? 0 : r->max_samples};
    TRY(perf_data_load(in, &filter, ret));
    if (r->pid && !fdotap_recording_samples(*ret))
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                         "%s has no samples of process %" PRIu64, in->name, r->pid),
                               "correct --pid, or leave it out");
    return NULL;
}

static fdotap_error *build_from_samples(const struct request *r, fdata **ret) {
    g_autoptr(fdotap_recording) recording = NULL;
    TRY(load_recording(r, &recording));
    g_autoptr(GHashTable) options = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_insert(options, OPTION_BINARY, (char *)r->binary);
    if (r->wants_samples)
        g_hash_table_insert(options, OPTION_COUNTS, COUNTS_SAMPLES);
    if (r->ignores_build_id)
        g_hash_table_insert(options, OPTION_IGNORE_BUILD_ID, "");
    g_autoptr(writer_job) job = NULL;
    TRY(conversion_choose(recording, options, &job));
    TRY(writer_job_check_counts(job));
    struct bolt_counts counts = {job->branches, job->ips, job->accesses,
                                 writer_job_event_names(job)};
    return build(r, job->binary, counts, ret);
}

static fdotap_error *run_for_yaml(const char *binary, const fdata *profile, const char *fdata_path,
                                  const char *yaml_path, GBytes **ret) {
    g_autofree char *bolt = NULL;
    TRY(error_in(llvm_bolt_find(&bolt), "cannot write YAML"));
    g_autoptr(output) out = NULL;
    TRY(output_open(fdata_path, OUTPUT_PRIVATE, &out));
    fdata_write(profile, output_stream(out));
    TRY(output_commit(out));
    g_autofree char *absolute = g_canonicalize_filename(binary, NULL); // So never a flag.
    const char *arguments[] = {absolute,  "-data", fdata_path,  "-w",
                               yaml_path, "-o",    "/dev/null", NULL};
    TRY(llvm_bolt_run(bolt, arguments, NULL));
    g_autoptr(input) in = NULL;
    TRY(input_open(yaml_path, &in));
    return input_contents(in, ret);
}

// YAML holds llvm-bolt's own block numbers and hashes, so only it can write that.
static fdotap_error *make_yaml(const char *binary, const fdata *profile, GBytes **ret) {
    if (profile->is_translated)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "cannot write YAML (-w, --profile-format) for %s, which is optimized already",
                      binary),
            "write fdata, then run: llvm-bolt ORIGINAL -data FDATA -w YAML -o /dev/null");
    g_autoptr(GError) failure = NULL;
    g_autofree char *directory = g_dir_make_tmp("fdotap-XXXXXX", &failure);
    if (!directory)
        return error_with_hint(error_new(FDOTAP_ERR_SYSTEM, "%s", failure->message),
                               "set TMPDIR to a folder that you can write to");
    g_autofree char *fdata_path = g_build_filename(directory, "profile.fdata", NULL);
    g_autofree char *yaml_path = g_build_filename(directory, "profile.yaml", NULL);
    fdotap_error *err = run_for_yaml(binary, profile, fdata_path, yaml_path, ret);
    unlink(fdata_path);
    unlink(yaml_path);
    rmdir(directory);
    return err;
}

// Writes `yaml`, unless that is NULL.
static fdotap_error *prepare(const char *path, const fdata *profile, GBytes *yaml, output **ret) {
    TRY(output_open(path, OUTPUT_SHARED, ret));
    if (yaml)
        fwrite(g_bytes_get_data(yaml, NULL), 1, g_bytes_get_size(yaml), output_stream(*ret));
    else
        fdata_write(profile, output_stream(*ret));
    return output_flush(*ret);
}

fdotap_error *command_perf2bolt(int argc, char **argv, int *ret_status) {
    struct request r = {.format = "fdata", .wants_loads = true, .max_samples = NO_LIMIT};
    TRY(parse_request(argc, argv, &r));
    TRY(check_request(&r));
    g_autoptr(fdata) profile = NULL;
    TRY(r.is_pre_aggregated ? build_from_text(&r, &profile) : build_from_samples(&r, &profile));
    bool is_yaml = g_str_equal(r.format, "yaml");
    g_autoptr(GBytes) yaml = NULL;
    if (is_yaml || r.yaml_output)
        TRY(make_yaml(r.binary, profile, &yaml));

    g_autoptr(output) first = NULL;
    g_autoptr(output) second = NULL;
    TRY(prepare(r.output, profile, is_yaml ? yaml : NULL, &first));
    if (r.yaml_output)
        TRY(prepare(r.yaml_output, profile, yaml, &second));
    return output_commit_all((output *[]){first, second}, second ? 2 : 1);
}
