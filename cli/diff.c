#include "cli/cli.h"

#include "cli/view_options.h"
#include "collector/import/load.h"
#include "core/text.h"
#include "report/difference.h"
#include "symbolizer/demangle.h"

enum { KEY_THRESHOLD = 256 };

static const struct argp_option options[] = {
    {"threshold", KEY_THRESHOLD, "OVERLAP", 0, "Fail if the overlap is less: 90%, 90 or 0.9"},
    {0},
};

struct arguments {
    struct view_options view;
    const char *paths[2];
    double threshold;
};

static error_t parse(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &arguments->view;
    else if (key == KEY_THRESHOLD)
        arguments->threshold = parse_threshold(state, argument);
    else if (key == ARGP_KEY_ARG && state->arg_num < 2)
        arguments->paths[state->arg_num] = argument;
    else if (key == ARGP_KEY_END && !arguments->paths[1])
        argp_error(state, "name two recordings or profiles");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static fdotap_error *load(const char *path, fdotap_recording **ret_recording,
                          profile_file **ret_profile) {
    g_autoptr(input) in = NULL;
    TRY(input_open(path, &in));
    if (recording_input_recognized(in))
        return recording_load_input(in, ret_recording);
    return profile_file_read(in, ret_profile);
}

static void print_as_json(const difference *found, size_t rows, bool is_stale) {
    json_t *functions = json_array();
    for (size_t i = 0; i < rows; i++) {
        const struct moved_function *moved =
            &g_array_index(found->functions, struct moved_function, i);
        g_autofree char *name = demangle(moved->name);
        json_array_append_new(functions,
                              json_pack("{so so sf sf sf}", "name", text_to_json(name), "symbol",
                                        text_to_json(moved->name), "share_a", moved->shares[0],
                                        "share_b", moved->shares[1], "moved", moved->lost));
    }
    print_json(json_pack("{sf sf sb sb so}", "overlap", found->overlap, "function_overlap",
                         found->function_overlap, "by_function", found->by_function, "stale",
                         is_stale, "functions", functions));
}

static void print_as_text(const difference *found, size_t rows) {
    if (found->by_function)
        printf("Overlap: %.1f%%, of whole functions only, since the two are of different kinds\n",
               100 * found->overlap);
    else
        printf("Overlap: %.1f%% (of whole functions: %.1f%%)\n", 100 * found->overlap,
               100 * found->function_overlap);
    if (rows)
        puts("\nFunctions that moved most\n  moved    in A    in B  name");
    for (size_t i = 0; i < rows; i++) {
        const struct moved_function *moved =
            &g_array_index(found->functions, struct moved_function, i);
        g_autofree char *name = demangle(moved->name);
        g_autofree char *printable = text_printable(name);
        printf("%6.2f%% %6.2f%% %6.2f%%  %s\n", 100 * moved->lost, 100 * moved->shares[0],
               100 * moved->shares[1], printable);
    }
}

fdotap_error *command_diff(int argc, char **argv, int *ret_status) {
    static const struct argp_child children[] = {{&view_options_parser}, {0}};
    static const struct argp parser = {
        options, parse, "A B",
        "Tells how far two recordings or profiles agree, and which functions moved most."
        "\vExample:\n  fdotap diff stored.fdata today.fdata --threshold 80%",
        children};
    g_autoptr(GHashTable) choice = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    struct arguments arguments = {{choice}};
    parse_arguments(&parser, argc, argv, 0, &arguments);

    g_autoptr(fdotap_recording) recording_a = NULL, recording_b = NULL;
    g_autoptr(profile_file) profile_a = NULL, profile_b = NULL;
    TRY(load(arguments.paths[0], &recording_a, &profile_a));
    TRY(load(arguments.paths[1], &recording_b, &profile_b));
    const struct difference_side sides[] = {{arguments.paths[0], recording_a, profile_a},
                                            {arguments.paths[1], recording_b, profile_b}};
    g_autoptr(difference) found = NULL;
    TRY(difference_new(sides, choice, &found));

    bool is_stale = found->overlap < arguments.threshold - 1e-9;
    size_t rows = MIN(found->functions->len, arguments.view.rows);
    messages_clear_progress();
    if (arguments.view.as_json)
        print_as_json(found, rows, is_stale);
    else
        print_as_text(found, rows);
    if (!is_stale)
        return NULL;
    fflush(stdout);
    return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                     "%s and %s overlap by %.2f%%, below the threshold of %g%%",
                                     arguments.paths[0], arguments.paths[1], 100 * found->overlap,
                                     100 * arguments.threshold),
                           "the older one has gone stale: record again, and replace it");
}
