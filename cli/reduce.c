// fdotap reduce
#include "cli/cli.h"

#include "cli/recording_sum.h"
#include "core/labels.h"
#include "core/log.h"
#include "core/output.h"
#include "report/publication.h"
#include "writer/binary_choice.h"
#include "writer/converter.h"

#include <errno.h>
#include <unistd.h>

enum { KEY_OUTPUT_DIR = 256, KEY_FORMAT, KEY_SELECT, KEY_REQUIRE, KEY_MIN_SAMPLES, KEY_OK_FILE };

static const struct argp_option options[] = {
    {"output-dir", KEY_OUTPUT_DIR, "DIR", 0, "Where to write a folder for each service"},
    {"format", KEY_FORMAT, "NAME[,NAME...]", 0,
     "The profiles, named like the flags of convert (default: llvm,bolt)"},
    {"select", KEY_SELECT, "KEY=VALUE", 0, SELECT_SUMMARY},
    {"require", KEY_REQUIRE, "good|fair", 0,
     "Publish only what is at least fair (default), or good"},
    {"min-samples", KEY_MIN_SAMPLES, "N", 0,
     "Skip builds with fewer; 32 branches count as one (default: 50)"},
    {"ok-file", KEY_OK_FILE, "FILE", 0,
     "Create this file on success, and exit with 0 even if services fail"},
    {0},
};

struct arguments {
    fdotap_converter *converter;
    GPtrArray *selector;
    char **inputs;
    const char *ok_file;
    struct publication request;
};

static void check_arguments(struct argp_state *state, const struct arguments *arguments) {
    if (!arguments->inputs)
        argp_error(state, "name the recordings, or the folders that hold them");
    if (!arguments->request.directory)
        argp_error(state, "name the output with --output-dir DIR");
    const char *for_one_binary[] = {OPTION_BINARY, OPTION_DEBUG_FILE, OPTION_IGNORE_BUILD_ID};
    for (size_t i = 0; i < G_N_ELEMENTS(for_one_binary); i++)
        if (converter_option(arguments->converter, for_one_binary[i]))
            argp_error(state, "--%s is for one binary; name the folder of all with --debug-dir",
                       for_one_binary[i]);
    if (!converter_formats(arguments->converter)->len)
        parse_formats(state, arguments->converter, "llvm,bolt");
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    struct publication *request = &arguments->request;
    switch (key) {
    case ARGP_KEY_INIT:
        state->child_inputs[0] = arguments->converter;
        return 0;
    case KEY_OUTPUT_DIR:
        request->directory = argument;
        return 0;
    case KEY_FORMAT:
        parse_formats(state, arguments->converter, argument);
        return 0;
    case KEY_SELECT:
        parse_selector(state, argument, arguments->selector);
        return 0;
    case KEY_REQUIRE:
        request->required = parse_required_level(state, argument);
        return 0;
    case KEY_MIN_SAMPLES:
        request->min_samples = parse_count(state, "--min-samples", argument, 0, UINT32_MAX);
        return 0;
    case KEY_OK_FILE:
        arguments->ok_file = argument;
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

static fdotap_error *prepare_outputs(const struct arguments *arguments) {
    const char *directory = arguments->request.directory, *ok_file = arguments->ok_file;
    if (g_mkdir_with_parents(directory, 0777) != 0 || access(directory, W_OK) != 0)
        return error_from_errno(errno, "cannot write to %s", directory);
    if (!ok_file)
        return NULL;
    TRY(output_check(ok_file));
    // That of an earlier run would pass for this one's.
    if (g_file_test(ok_file, G_FILE_TEST_IS_REGULAR) && unlink(ok_file) != 0)
        return error_from_errno(errno, "cannot remove %s", ok_file);
    return NULL;
}

static fdotap_error *add_up(const struct arguments *arguments, fdotap_recording **ret) {
    g_autoptr(merge_inputs) inputs = merge_inputs_create();
    struct input_search search = {.output_path = arguments->request.directory,
                                  .is_recursive = true};
    for (char **path = arguments->inputs; *path; path++) {
        if (!g_str_equal(*path, "-") && access(*path, R_OK) != 0)
            return error_from_errno(errno, "cannot read %s", *path);
        TRY(merge_inputs_add(inputs, *path, 1, &search));
    }
    struct sum_options how = {.selector = (const char *const *)arguments->selector->pdata,
                              .skips_corrupt = true,
                              .skips_duplicates = true};
    struct sum_counts counts;
    TRY(recording_sum(inputs->items, inputs->count, &how, ret, &counts));
    if (counts.corrupt > counts.added)
        return error_with_hint(error_new(FDOTAP_ERR_MALFORMED,
                                         "%zu of the %u inputs cannot be read", counts.corrupt,
                                         inputs->count),
                               "mend or remove the files that are named above");
    log_info("added up %zu of %u inputs", counts.added, inputs->count);
    return NULL;
}

fdotap_error *command_reduce(int argc, char **argv, int *ret_status) {
    const struct argp_child children[] = {{format_options_parser()}, {0}};
    const struct argp parser = {
        options, parse, "INPUT... --output-dir DIR",
        "Adds up a fleet's recordings, and writes the profiles, the verdict and the report of each "
        "service. A directory stands for all files below it. A result that is thin or has failed "
        "replaces no file."
        "\vExample:\n  fdotap reduce recordings/ --debug-dir binaries/ --output-dir profiles/",
        children};
    g_autoptr(fdotap_converter) converter = fdotap_converter_new();
    g_autoptr(GPtrArray) selector = g_ptr_array_new_null_terminated(0, NULL, true);
    struct arguments arguments = {
        .converter = converter,
        .selector = selector,
        .request = {.formats = converter_formats(converter),
                    .options = converter_option_table(converter),
                    .min_samples = DEFAULT_MIN_SAMPLES,
                    .required = EVIDENCE_FAIR},
    };
    parse_arguments(&parser, argc, argv, 0, &arguments);
    arguments.request.needs_each_service = selector->len > 0;
    TRY(prepare_outputs(&arguments));

    g_autoptr(fdotap_recording) sum = NULL;
    TRY(add_up(&arguments, &sum));
    fdotap_error *shortfall = NULL;
    TRY(publish_services(sum, &arguments.request, &shortfall));
    if (!arguments.ok_file)
        return shortfall;
    if (!shortfall)
        return output_write_file(arguments.ok_file, OUTPUT_SHARED, "ok\n", strlen("ok\n"));
    print_error(shortfall);
    fdotap_error_free(shortfall);
    return NULL;
}
