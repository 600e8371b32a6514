// fdotap verify: whether look-ahead is exact on this machine, and what it costs.
#include "cli/cli.h"
#include "collector/lookahead/verify/exactness.h"
#include "core/clock.h"
#include "core/statistics.h"

#include <glib/gstdio.h>
#include <inttypes.h>
#include <stdlib.h>

struct arguments {
    char **command;
    unsigned traces, branches, runs;
    bool as_json;
};

enum { KEY_TRACES = 0x100, KEY_DEPTH, KEY_RUNS, KEY_JSON, MOST_RUNS = 1000 };

static error_t parse_option(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    switch (key) {
    case KEY_TRACES:
        arguments->traces = parse_count(state, "--traces", argument, 1, 1000000);
        return 0;
    case KEY_DEPTH:
        arguments->branches = parse_count(state, "--depth", argument, 1, 65536);
        return 0;
    case KEY_RUNS:
        arguments->runs = parse_count(state, "--runs", argument, 0, MOST_RUNS);
        if (arguments->runs == 1)
            argp_error(state, "--runs must be 0, or at least 2");
        return 0;
    case KEY_JSON:
        arguments->as_json = true;
        return 0;
    case ARGP_KEY_ARG:
        arguments->command = &state->argv[state->next - 1];
        state->next = state->argc;
        return 0;
    case ARGP_KEY_NO_ARGS:
        argp_error(state, "name a command to run, after --");
        return 0;
    default:
        return ARGP_ERR_UNKNOWN;
    }
}

static fdotap_error *time_command(char **command, double *ret) {
    g_autoptr(GError) failure = NULL;
    g_autofree char *said = NULL;
    int status;
    uint64_t start = monotonic_ns();
    if (!g_spawn_sync(NULL, command, NULL, G_SPAWN_SEARCH_PATH | G_SPAWN_STDOUT_TO_DEV_NULL, NULL,
                      NULL, NULL, &said, &status, &failure) ||
        !g_spawn_check_wait_status(status, &failure))
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "cannot time %s: %s\n%s", command[0],
                                         failure->message, said ? g_strchomp(said) : ""),
                               "name a command that succeeds each time, or use --runs 0");
    *ret = (double)(monotonic_ns() - start);
    return NULL;
}

// By how many percent a recording makes the command slower. The two take turns to go first, so
// that drift hits both alike.
static fdotap_error *compare_times(char **bare, char **recorded, unsigned runs,
                                   struct interval *ret) {
    double slowdowns[MOST_RUNS];
    for (unsigned i = 0; i < runs; i++) {
        char **commands[] = {bare, recorded};
        double times[2];
        for (unsigned turn = i; turn < i + 2; turn++)
            TRY(time_command(commands[turn % 2], &times[turn % 2]));
        slowdowns[i] = 100 * (times[1] / times[0] - 1);
    }
    *ret = mean_interval(slowdowns, runs);
    return NULL;
}

static fdotap_error *measure_cost(char **command, unsigned runs, struct interval *ret) {
    g_autoptr(GError) failure = NULL;
    g_autofree char *folder = g_dir_make_tmp("fdotap-XXXXXX", &failure);
    if (!folder)
        return error_new(FDOTAP_ERR_SYSTEM, "%s", failure->message);
    g_autofree char *recording = g_build_filename(folder, "verify.rec", NULL);
    g_autofree char *self = g_file_read_link("/proc/self/exe", NULL);
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    g_strv_builder_add_many(builder, self ?: "fdotap", "record", "--quiet", "--mode=lookahead",
                            "-o", recording, "--", NULL);
    g_strv_builder_addv(builder, (const char **)command);
    g_auto(GStrv) recorded = g_strv_builder_end(builder);
    fdotap_error *err = compare_times(command, recorded, runs, ret);
    g_unlink(recording);
    g_rmdir(folder);
    return err;
}

static void print_exactness(const struct exactness *found) {
    printf("Exactness: %" PRIu64 " differences from single-stepping; %" PRIu64
           " taken branches in %" PRIu64 " traces agreed.\n",
           found->differences, found->branches, found->traces);
    if (found->differences)
        printf("  In the first, %s.\n", found->first_difference);
    if (found->has_threads)
        puts("  Other threads may have changed memory under the trace; try one thread.");
    fflush(stdout);
}

static json_t *findings_to_json(const struct exactness *found, const struct interval *cost) {
    json_t *slowdown =
        cost ? json_pack("{sfsfsf}", "mean", cost->mean, "low", cost->low, "high", cost->high)
             : NULL;
    return json_pack("{sIsIsIsIsIss?so?}", "traces", (json_int_t)found->traces, "links",
                     (json_int_t)found->links, "branches", (json_int_t)found->branches,
                     "instructions", (json_int_t)found->instructions, "differences",
                     (json_int_t)found->differences, "first_difference",
                     found->differences ? found->first_difference : NULL, "slowdown_percent",
                     slowdown);
}

fdotap_error *command_verify(int argc, char **argv, int *ret_status) {
    static const struct argp_option options[] = {
        {"traces", KEY_TRACES, "N", 0, "Compare this many traces (default 20)"},
        {"depth", KEY_DEPTH, "N", 0, "The taken branches in each (default 1000)"},
        {"runs", KEY_RUNS, "N", 0, "Time this many pairs of runs, or none with 0 (default 5)"},
        {"json", KEY_JSON, NULL, 0, "Print one JSON object"},
        {0},
    };
    static const struct argp parser = {
        options, parse_option, "-- COMMAND [ARG...]",
        "Compares look-ahead's traces of a command with single-stepping it, and times the command "
        "with and without a recording. The command runs several times, and the first run is "
        "killed.\vExample:\n  fdotap verify -- ./app input.txt"};
    struct arguments arguments = {.traces = 20, .branches = 1000, .runs = 5};
    parse_arguments(&parser, argc, argv, ARGP_IN_ORDER, &arguments);

    struct exactness found;
    TRY(exactness_measure(arguments.command, arguments.traces, arguments.branches, &found));
    if (!found.branches && !found.differences)
        return error_with_hint(error_new(FDOTAP_ERR_USAGE, "%s ended before a trace could be taken",
                                         arguments.command[0]),
                               "name a command whose first thread computes for a second or more");
    *ret_status = found.differences ? EXIT_FAILURE : EXIT_SUCCESS;
    if (!arguments.as_json)
        print_exactness(&found);
    struct interval cost = {0};
    if (arguments.runs)
        TRY(measure_cost(arguments.command, arguments.runs, &cost));
    if (arguments.as_json)
        print_json(findings_to_json(&found, arguments.runs ? &cost : NULL));
    else if (arguments.runs)
        printf("Cost: a recorded run takes %+.1f%% (%+.1f%% to %+.1f%% with 95%% confidence), "
               "fdotap's start and end included.\n",
               cost.mean, cost.low, cost.high);
    return NULL;
}
