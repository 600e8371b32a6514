#include "cli/sample_tools.h"

#include "collector/import/load.h"
#include "collector/import/perf_data/reader.h"
#include "writer/binary_choice.h"

#include <inttypes.h>

fdotap_error *converter_set_if(fdotap_converter *converter, const char *option, bool is_wanted) {
    return is_wanted ? fdotap_converter_set(converter, option, NULL) : NULL;
}

static fdotap_error *load_text(const struct sample_job *job, input *in, fdotap_recording **ret) {
    g_autoptr(elf_file) binary = NULL;
    TRY(elf_file_open(job->binary, &binary));
    struct perf_script_options options = {job->pid, job->ignores_stacks};
    if (job->kind != SAMPLE_INPUT_COUNTS)
        return error_in(perf_script_read(in, binary, &options, ret), "%s", in->name);
    g_autoptr(GBytes) contents = NULL;
    TRY(input_contents(in, &contents));
    gsize size;
    const void *text = g_bytes_get_data(contents, &size);
    return error_in(text_counts_read(text, size, binary, job->base, ret), "%s", in->name);
}

static fdotap_error *load(const struct sample_job *job, fdotap_recording **ret) {
    g_autoptr(input) in = NULL;
    TRY(input_open(job->input, &in));
    if (perf_data_recognizes(in))
        return perf_data_load(
            in, &(struct perf_data_filter){.pid = job->pid, .binary = job->binary}, ret);
    bool is_text = job->kind != SAMPLE_INPUT_RECORDED && !recording_input_recognized(in);
    if (job->pid && !(is_text && job->kind == SAMPLE_INPUT_PERF_SCRIPT))
        return error_with_hint(
            error_new(FDOTAP_ERR_USAGE, "fdotap cannot honour --pid for %s", in->name),
            "it holds sums, not single samples; filter a perf.data file instead");
    return is_text ? load_text(job, in, ret) : recording_load_input(in, ret);
}

fdotap_error *sample_job_run(const struct sample_job *job, fdotap_converter *converter) {
    if (job->pid > UINT32_MAX)
        return error_new(FDOTAP_ERR_USAGE, "--pid %" PRIu64 " is no process id", job->pid);
    TRY(fdotap_converter_set(converter, OPTION_BINARY, job->binary));
    TRY(fdotap_converter_add_output(converter, job->format, job->output));
    if (!g_str_equal(job->input, "-") && converter_overwrites(converter, job->input))
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s is an input too", job->output),
                               "name another file for the profile");
    if (job->ignores_branches)
        TRY(fdotap_converter_set(converter, OPTION_COUNTS, COUNTS_SAMPLES));
    TRY(converter_check(converter));
    g_autoptr(fdotap_recording) recording = NULL;
    TRY(load(job, &recording));
    return fdotap_converter_run(converter, recording);
}
