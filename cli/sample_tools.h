// What the stand-ins for create_gcov and llvm-profgen share: one input of three kinds, and one
// profile.
#pragma once

#include "collector/import/text/text_inputs.h"
#include "writer/converter.h"

enum sample_input_kind {
    SAMPLE_INPUT_RECORDED, // perf.data, or a recording.
    SAMPLE_INPUT_PERF_SCRIPT,
    SAMPLE_INPUT_COUNTS,
};

struct sample_job {
    const char *binary, *input, *output;
    const char *format; // The name of an output of `convert`.
    enum sample_input_kind kind;
    enum address_base base; // Of counts.
    bool ignores_stacks;    // In perf script's text.
    bool ignores_branches;
    uint64_t pid; // Or 0 for all.
};

// Sets an option that takes no value, if `is_wanted`.
fdotap_error *converter_set_if(fdotap_converter *converter, const char *option, bool is_wanted);

// `converter` holds the options of the format.
fdotap_error *sample_job_run(const struct sample_job *job, fdotap_converter *converter);
