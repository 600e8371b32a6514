#include "cli/cli.h"

#include "cli/recording_sum.h"
#include "writer/all_binaries.h"
#include "writer/binary_choice.h"
#include "writer/converter.h"

enum { KEY_ALL = 256, KEY_OUTPUT_DIR, KEY_FORMAT, KEY_MIN_SAMPLES, KEY_SELECT };

static const struct argp_option options[] = {
    {"select", KEY_SELECT, "KEY=VALUE", 0, SELECT_SUMMARY},
    {NULL, 0, NULL, 0, "Every binary at once:", 20},
    {"all", KEY_ALL, NULL, 0, "Write a profile for each executable and library"},
    {"output-dir", KEY_OUTPUT_DIR, "DIR", 0, "Where --all writes, as NAME.EXTENSION"},
    {"format", KEY_FORMAT, "NAME[,NAME...]", 0,
     "What --all writes, named like the flags above (default: bolt)"},
    {"min-samples", KEY_MIN_SAMPLES, "N", 0,
     "With --all, skip binaries with fewer; 32 branches count as one (default: 50)"},
    {0},
};

struct arguments {
    fdotap_converter *converter;
    char **inputs;
    GPtrArray *selector;
    bool all;
    const char *directory;
    uint64_t min_samples;
};

static void check_arguments(struct argp_state *state, struct arguments *arguments) {
    bool has_outputs = converter_has_outputs(arguments->converter);
    bool has_format = converter_formats(arguments->converter)->len > 0;
    if (!arguments->inputs)
        argp_error(state, "name a recording or a perf.data file");
    if (arguments->all != (arguments->directory != NULL))
        argp_error(state, "--all and --output-dir go together");
    if (arguments->all && (has_outputs || converter_option(arguments->converter, OPTION_BINARY)))
        argp_error(state, "--all picks the binaries and names the files itself; choose what it "
                          "writes with --format, as in --format bolt,gcov");
    if (!arguments->all && has_format)
        argp_error(state,
                   "--format goes with --all; for one binary, write --bolt FILE or the like");
    if (!arguments->all && !has_outputs)
        argp_error(state, "name a profile to write, as in --bolt app.fdata");
    if (arguments->all && !has_format)
        parse_formats(state, arguments->converter, "bolt");
    for (char **path = arguments->inputs; path && *path; path++)
        if (!g_str_equal(*path, "-") && converter_overwrites(arguments->converter, *path))
            argp_error(state, "an input is also an output, and would be lost");
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = arguments->converter;
        return 0;
    case KEY_ALL:
        arguments->all = true;
        return 0;
    case KEY_OUTPUT_DIR:
        arguments->directory = argument;
        return 0;
    case KEY_FORMAT:
        parse_formats(state, arguments->converter, argument);
        return 0;
    case KEY_SELECT:
        parse_selector(state, argument, arguments->selector);
        return 0;
    case KEY_MIN_SAMPLES:
        arguments->min_samples = parse_count(state, "--min-samples", argument, 0, UINT32_MAX);
        return 0;
    case ARGP_KEY_ARGS:
        arguments->inputs = state->argv + state->next;
        return 0;
    case ARGP_KEY_SUCCESS:
        check_arguments(state, arguments);
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

fdotap_error *command_convert(int argc, char **argv, int *ret_status) {
    const struct argp_child children[] = {{output_options_parser()}, {0}};
    const struct argp parser = {
        options, parse, "INPUT... OUTPUT...\nINPUT... --all --output-dir DIR",
        "Turns recordings and perf.data files into profiles. Inputs add up; - is standard input."
        "\vExample:\n  fdotap convert fdotap.rec --binary ./app --bolt app.fdata",
        children};
    g_autoptr(fdotap_converter) converter = fdotap_converter_new();
    g_autoptr(GPtrArray) selector = g_ptr_array_new_null_terminated(0, NULL, true);
    struct arguments arguments = {
        .converter = converter, .selector = selector, .min_samples = DEFAULT_MIN_SAMPLES};
    parse_arguments(&parser, argc, argv, 0, &arguments);
    TRY(converter_check(converter));

    g_autoptr(fdotap_recording) sum = NULL;
    struct sum_options how = {.selector = (const char *const *)selector->pdata,
                              .binary = converter_option(converter, OPTION_BINARY)};
    TRY(recording_sum_of_paths((const char *const *)arguments.inputs, &how, &sum));
    struct all_binaries_request request = {.directory = arguments.directory,
                                           .min_samples = arguments.min_samples,
                                           .needs_each_service = selector->len > 0};
    if (arguments.all)
        return all_binaries_write(sum, converter_formats(converter),
                                  converter_option_table(converter), &request);
    fdotap_error *err = fdotap_converter_run(converter, sum);
    bool blames_input = err && err->code == FDOTAP_ERR_NO_SAMPLES && !arguments.inputs[1];
    return blames_input ? error_in(err, "%s", arguments.inputs[0]) : err;
}
