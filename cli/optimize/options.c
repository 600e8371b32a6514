#include "cli/optimize/options.h"

#include "cli/record.h"

// Nobody depends on this run's speed, and a short one needs all the samples it can get.
#define DEFAULT_OVERHEAD 30
#define MAX_RUNS 10000

enum {
    KEY_BINARY = 0x100,
    KEY_OUTPUT_DIRECTORY,
    KEY_PREPARE,
    KEY_COMPARE_FILE,
    KEY_NO_COMPARE,
    KEY_RUNS,
    KEY_BOLT_FLAGS,
    KEY_NO_RELOCATIONS,
    KEY_PROFILE,
    KEY_MODE,
    KEY_OVERHEAD,
    KEY_LOG,
    KEY_JSON,
};

static const struct argp_option table[] = {
    {"output", 'o', "FILE", 0, "The optimized binary"},
    {"output-dir", KEY_OUTPUT_DIRECTORY, "DIR", 0,
     "Optimize a program together with its own libraries, into this folder"},
    {"binary", KEY_BINARY, "PATH", 0,
     "The program or library to optimize (default: where the time is); may be repeated with "
     "--output-dir"},
    {"prepare", KEY_PREPARE, "COMMAND", 0, "A shell command that resets state before each run"},
    {"compare-file", KEY_COMPARE_FILE, "PATH", 0,
     "Also compare this file or folder, which the command writes; may be repeated"},
    {"no-compare", KEY_NO_COMPARE, NULL, 0, "Run the command only once, and compare nothing"},
    {"runs", KEY_RUNS, "N", 0, "Runs of each binary (default: 5 to 100, about 10 s in all)"},
    {"bolt-flags", KEY_BOLT_FLAGS, "FLAGS", 0,
     "Pass these on to llvm-bolt, in place of defaults of the same name; may be repeated"},
    {"allow-no-relocations", KEY_NO_RELOCATIONS, NULL, 0,
     "Take a binary linked without --emit-relocs, for a smaller gain"},
    {"profile", KEY_PROFILE, "PATH", 0,
     "Also keep the profile, as fdata; with --output-dir, a folder for all of them"},
    {"mode", KEY_MODE, "MODE", 0, "auto (default), hardware, lookahead or timer"},
    {"overhead", KEY_OVERHEAD, "PERCENT", 0, "Look-ahead's share of a recorded run (default 30)"},
    {"log", KEY_LOG, "FILE", 0, "Write what the command prints there, and do not show it"},
    {"json", KEY_JSON, NULL, 0, "Print one JSON object"},
    {"verbose", 'v', NULL, 0, "Show what llvm-bolt prints"},
    {0},
};

static void add_bolt_flags(struct argp_state *state, GPtrArray *flags, const char *text) {
    g_auto(GStrv) words = NULL;
    g_autoptr(GError) error = NULL;
    if (!g_shell_parse_argv(text, NULL, &words, &error) &&
        !g_error_matches(error, G_SHELL_ERROR, G_SHELL_ERROR_EMPTY_STRING))
        argp_error(state, "--bolt-flags: %s", error->message);
    for (char **word = words; word && *word; word++)
        g_ptr_array_add(flags, g_strdup(*word));
}

static void check_usage(struct argp_state *state, const optimize_options *options) {
    if (!options->output && !options->output_directory)
        argp_error(state, "name the new binary with -o FILE, or a folder with --output-dir DIR");
    if (options->output && options->output_directory)
        argp_error(state, "give either -o or --output-dir");
    if (options->output && options->binaries->len > 1)
        argp_error(state, "several binaries need --output-dir DIR in place of -o");
    if (!options->command)
        argp_error(state, "give a command after --");
    if (options->skips_comparison && options->runs)
        argp_error(state, "--runs has no use with --no-compare");
    if (options->skips_comparison && options->compared_files->len)
        argp_error(state, "--compare-file has no use with --no-compare");
}

static error_t parse_option(int key, char *argument, struct argp_state *state) {
    optimize_options *options = state->input;
    switch (key) {
    case 'o':
        options->output = argument;
        break;
    case KEY_OUTPUT_DIRECTORY:
        options->output_directory = argument;
        break;
    case KEY_BINARY:
        g_ptr_array_add(options->binaries, argument);
        break;
    case KEY_PREPARE:
        options->prepare = argument;
        break;
    case KEY_COMPARE_FILE:
        g_ptr_array_add(options->compared_files, argument);
        break;
    case KEY_NO_COMPARE:
        options->skips_comparison = true;
        break;
    case KEY_RUNS:
        options->runs = parse_count(state, "--runs", argument, 2, MAX_RUNS);
        break;
    case KEY_BOLT_FLAGS:
        add_bolt_flags(state, options->bolt_flags, argument);
        break;
    case KEY_NO_RELOCATIONS:
        options->allows_no_relocations = true;
        break;
    case KEY_PROFILE:
        options->profile = argument;
        break;
    case KEY_MODE:
        options->record.mode = record_parse_mode(state, argument);
        break;
    case KEY_OVERHEAD:
        options->record.overhead = record_parse_overhead(state, argument, 90);
        break;
    case KEY_LOG:
        options->log = argument;
        break;
    case KEY_JSON:
        options->as_json = true;
        break;
    case 'v':
        options->shows_bolt_log = true;
        break;
    case ARGP_KEY_ARG:
        options->command = &state->argv[state->next - 1];
        state->next = state->argc;
        break;
    case ARGP_KEY_END:
        check_usage(state, options);
        break;
    default:
        return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

optimize_options *optimize_options_parse(int argc, char **argv) {
    static const struct argp parser = {
        .options = table,
        .parser = parse_option,
        .args_doc = "-o FILE -- COMMAND [ARG...]\n--output-dir DIR -- COMMAND [ARG...]",
        .doc = "Records the command, has llvm-bolt optimize its program, and compares old and "
               "new.\vExamples:\n"
               "  fdotap optimize -o app.fast -- ./app typical-input\n"
               "  fdotap optimize --output-dir fast -- make benchmark",
    };
    optimize_options *options = g_new(optimize_options, 1);
    *options = (optimize_options){
        .binaries = g_ptr_array_new(),
        .compared_files = g_ptr_array_new(),
        .bolt_flags = g_ptr_array_new_with_free_func(g_free),
        .record = {.size = sizeof options->record, .overhead = DEFAULT_OVERHEAD},
    };
    parse_arguments(&parser, argc, argv, ARGP_IN_ORDER, options);
    return options;
}

void optimize_options_free(optimize_options *options) {
    g_ptr_array_unref(options->binaries);
    g_ptr_array_unref(options->compared_files);
    g_ptr_array_unref(options->bolt_flags);
    g_free(options);
}
