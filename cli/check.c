#include "cli/cli.h"

#include "cli/view_options.h"
#include "collector/import/load.h"
#include "core/text.h"
#include "report/check/fit.h"
#include "symbolizer/demangle.h"
#include "writer/binary_choice.h"

enum { KEY_THRESHOLD = 256, KEY_JSON, KEY_TOP, KEY_DEBUG_DIR, KEY_DEBUG_FILE };
enum { DEFAULT_ROWS = 10 };

static const struct argp_option options[] = {
    {"threshold", KEY_THRESHOLD, "PERCENT", 0, "Fail if less of the profile fits: 90%, 90 or 0.9"},
    {"json", KEY_JSON, NULL, 0, "Print one JSON object"},
    {"top", KEY_TOP, "N", 0, "List the N functions that lost most (default 10)"},
    {OPTION_DEBUG_DIR, KEY_DEBUG_DIR, "DIR[:DIR...]", 0, "Also look for debug files there"},
    {OPTION_DEBUG_FILE, KEY_DEBUG_FILE, "FILE", 0, "The binary's separate debug file"},
    {0},
};

static const char *const cause_names[] = {
    [LOSS_MISSING] = "missing", [LOSS_CHANGED] = "changed", [LOSS_CALLS] = "calls"};

struct arguments {
    const char *profile, *binary;
    GHashTable *debug_options;
    double threshold;
    size_t rows;
    bool as_json;
};

static error_t parse(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    if (key == KEY_THRESHOLD)
        arguments->threshold = parse_threshold(state, argument);
    else if (key == KEY_JSON)
        arguments->as_json = true;
    else if (key == KEY_TOP)
        arguments->rows = parse_count(state, "--top", argument, 0, UINT32_MAX);
    else if (key == KEY_DEBUG_DIR)
        add_debug_directories(arguments->debug_options, argument);
    else if (key == KEY_DEBUG_FILE)
        g_hash_table_insert(arguments->debug_options, OPTION_DEBUG_FILE, g_strdup(argument));
    else if (key == ARGP_KEY_ARG && state->arg_num == 0)
        arguments->profile = argument;
    else if (key == ARGP_KEY_ARG && state->arg_num == 1)
        arguments->binary = argument;
    else if (key == ARGP_KEY_END && !arguments->binary)
        argp_error(state, "name a profile, and then the binary to check it against");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static fdotap_error *load(const char *path, profile_file **ret) {
    g_autoptr(input) in = NULL;
    TRY(input_open(path, &in));
    if (!recording_input_recognized(in))
        return profile_file_read(in, ret);
    return error_with_hint(error_new(FDOTAP_ERR_UNSUPPORTED,
                                     "%s is a recording, which fits only the build that ran", path),
                           "turn it into a profile with 'fdotap convert', and check that");
}

static double fitting_share(const profile_fit *fit) {
    return MAX(1 - fit->lost / fit->counts, 0);
}

static void print_as_json(const profile_fit *fit, size_t rows, bool is_stale) {
    json_t *functions = json_array();
    for (size_t i = 0; i < rows; i++) {
        const struct function_loss *loss = &fit->losses->items[i];
        g_autofree char *name = demangle(loss->name);
        json_array_append_new(functions, json_pack("{so so sf ss}", "name", text_to_json(name),
                                                   "symbol", text_to_json(loss->name), "lost",
                                                   loss->counts / fit->counts, "cause",
                                                   cause_names[loss->cause]));
    }
    print_json(json_pack("{sf sb sI sI so}", "fit", fitting_share(fit), "stale", is_stale,
                         "profiled_functions", (json_int_t)fit->functions, "functions_with_loss",
                         (json_int_t)fit->losses->count, "functions", functions));
}

static void print_as_text(const profile_fit *fit, size_t rows) {
    printf("Fit: %.1f%% of the counts still land on the right code (%u of %zu functions lost "
           "some)\n",
           100 * fitting_share(fit), fit->losses->count, fit->functions);
    if (rows)
        puts("\nFunctions that lost most\n   lost  cause    name");
    for (size_t i = 0; i < rows; i++) {
        const struct function_loss *loss = &fit->losses->items[i];
        g_autofree char *name = demangle(loss->name);
        g_autofree char *printable = text_printable(name);
        printf("%6.2f%%  %-7s  %s\n", 100 * loss->counts / fit->counts, cause_names[loss->cause],
               printable);
    }
}

fdotap_error *command_check(int argc, char **argv, int *ret_status) {
    static const struct argp parser = {
        .options = options,
        .parser = parse,
        .args_doc = "PROFILE BINARY",
        .doc = "Tells how much of a stored profile still fits a new build, without running it."
               "\vExample:\n  fdotap check app.prof build/app --threshold 90%",
    };
    g_autoptr(GHashTable) debug_options =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    struct arguments arguments = {.debug_options = debug_options, .rows = DEFAULT_ROWS};
    parse_arguments(&parser, argc, argv, 0, &arguments);

    g_autoptr(profile_file) profile = NULL;
    g_autoptr(profile_fit) fit = NULL;
    TRY(load(arguments.profile, &profile));
    TRY(error_in(profile_fit_measure(profile, arguments.binary, debug_options, &fit),
                 "cannot check %s", arguments.profile));
    if (fit->counts == 0)
        return error_new(FDOTAP_ERR_NO_SAMPLES, "%s has no counts", arguments.profile);

    bool is_stale = fitting_share(fit) < arguments.threshold - 1e-9;
    size_t rows = MIN(fit->losses->count, arguments.rows);
    messages_clear_progress();
    if (arguments.as_json)
        print_as_json(fit, rows, is_stale);
    else
        print_as_text(fit, rows);
    if (!is_stale)
        return NULL;
    fflush(stdout);
    return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                     "only %.2f%% of %s fits %s, below the threshold of %g%%",
                                     100 * fitting_share(fit), arguments.profile, arguments.binary,
                                     100 * arguments.threshold),
                           "the profile has gone stale: record this build, and replace it");
}
