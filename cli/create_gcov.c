// Stands in for create_gcov. Unlike it, this defaults to the version that the binary's compiler
// reads, and uses plain samples where there are no branch stacks instead of writing an empty file.
#include "cli/cli.h"

#include "cli/drop_in.h"
#include "cli/sample_tools.h"
#include "writer/binary_choice.h"
#include "writer/sample/options.h"
#include "writer/sample/profile.h"

#include <inttypes.h>

#define NO_VERSION UINT64_MAX

static fdotap_error *set_version(fdotap_converter *converter, uint64_t version) {
    if (version == NO_VERSION)
        return NULL;
    g_autofree char *text =
        version == GCOV_VERSION_LLVM ? g_strdup("llvm") : g_strdup_printf("%" PRIu64, version);
    fdotap_error *err = fdotap_converter_set(converter, OPTION_GCOV_VERSION, text);
    return err ? error_with_hint(err, "give --gcov_version 1, 2, 3 or %#x", GCOV_VERSION_LLVM)
               : NULL;
}

fdotap_error *command_create_gcov(int argc, char **argv, int *ret_status) {
    static const char *const from_producer = "the binary's compiler decides how they are read";
    struct sample_job job = {"data.binary", "perf.data", "fbdata.afdo", OUTPUT_GCOV,
                             .base = BASE_FILE};
    const char *profiler = "perf";
    uint64_t version = NO_VERSION;
    bool uses_branches = true, ignores_build_id = false;
    const struct drop_in_flag flags[] = {
        {"binary", DROP_IN_TEXT, &job.binary, "The program (default data.binary)"},
        {"profile", DROP_IN_TEXT, &job.input, "perf.data (the default), a recording, or text"},
        {"profiler", DROP_IN_TEXT, &profiler, "perf (the default), or text"},
        {"gcov", DROP_IN_TEXT, &job.output, "The profile (default fbdata.afdo)"},
        {"gcov_version", DROP_IN_NUMBER, &version, "Default: what the binary's compiler reads"},
        {"use_lbr", DROP_IN_SWITCH, &uses_branches, "=false counts samples, not branches"},
        {"ignore_build_id", DROP_IN_SWITCH, &ignores_build_id, "Match the binary by name"},
        {"logtostderr"},
        {"alsologtostderr"},
        {"debug_dump"},
        {"demangle_symbol_names"},
        {"log_dir", DROP_IN_TEXT},
        {"stderrthreshold", DROP_IN_TEXT},
        {"minloglevel", DROP_IN_TEXT},
        {"vmodule", DROP_IN_TEXT},
        {"v", DROP_IN_NUMBER},
        {"dump_cutoff_percent", DROP_IN_NUMBER},
        {"sample_threshold_frac", DROP_IN_TEXT, .refusal = "every sampled function is kept",
         .harmless = "0"},
        {"focus_binary_re", DROP_IN_TEXT, .harmless = "",
         .refusal = "the binary is found by its build id, under whatever name it ran"},
        {"suffix_elision_policy", DROP_IN_TEXT, .harmless = "all",
         .refusal = "GCC matches no name with a suffix, so all are removed"},
        {"use_discriminator_encoding", .refusal = from_producer, .harmless = "false"},
        {"use_fs_discriminator", .refusal = from_producer, .harmless = "false"},
        {"llc_misses", .refusal = "profiles of cache misses are not supported",
         .harmless = "false"},
        {0},
    };
    const struct drop_in tool = {"create_gcov", "[FLAG...]",
                                 "Writes GCC's AutoFDO profile, with the flags of create_gcov.",
                                 "fdotap create_gcov --binary=./app --profile=perf.data "
                                 "--gcov=app.afdo",
                                 flags};
    TRY(drop_in_parse(&tool, argc, argv));
    if (g_str_equal(profiler, "text"))
        job.kind = SAMPLE_INPUT_COUNTS;
    else if (!g_str_equal(profiler, "perf"))
        return error_new(FDOTAP_ERR_USAGE, "--profiler takes perf or text, not '%s'", profiler);
    job.ignores_branches = !uses_branches;

    g_autoptr(fdotap_converter) converter = fdotap_converter_new();
    TRY(set_version(converter, version));
    TRY(converter_set_if(converter, OPTION_IGNORE_BUILD_ID, ignores_build_id));
    return sample_job_run(&job, converter);
}
