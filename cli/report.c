#include "cli/cli.h"

#include "cli/recording_sum.h"
#include "cli/view_options.h"
#include "core/log.h"
#include "core/output.h"
#include "report/report.h"
#include "writer/binary_choice.h"

enum { KEY_HTML = 256, KEY_NO_SOURCE, KEY_REQUIRE, KEY_SELECT };

static const struct argp_option options[] = {
    {"html", KEY_HTML, "FILE", 0, "Also write a page that needs no other file"},
    {"no-source", KEY_NO_SOURCE, NULL, 0, "Quote no source code in the page"},
    {"require", KEY_REQUIRE, "good|fair", 0,
     "Exit with 1 unless the verdict is at least good, or fair"},
    {"select", KEY_SELECT, "KEY=VALUE", 0, SELECT_SUMMARY},
    {0},
};

struct arguments {
    struct view_options view;
    const char *path, *page;
    GPtrArray *selector;
    bool omits_source;
    enum evidence_level required;
};

static void check_page(struct argp_state *state, const struct arguments *arguments) {
    if (g_str_equal(arguments->page, "-")) {
        if (arguments->view.as_json)
            argp_error(state, "--json and --html cannot both go to standard output");
        return;
    }
    GHashTable *choice = arguments->view.binary_choice;
    const char *inputs[] = {arguments->path, g_hash_table_lookup(choice, OPTION_BINARY),
                            g_hash_table_lookup(choice, OPTION_DEBUG_FILE)};
    for (size_t i = 0; i < G_N_ELEMENTS(inputs); i++)
        if (inputs[i] && paths_collide(arguments->page, inputs[i]))
            argp_error(state, "--html would replace the input %s", inputs[i]);
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = &arguments->view;
    else if (key == KEY_HTML)
        arguments->page = argument;
    else if (key == KEY_NO_SOURCE)
        arguments->omits_source = true;
    else if (key == KEY_SELECT)
        parse_selector(state, argument, arguments->selector);
    else if (key == KEY_REQUIRE)
        arguments->required = parse_required_level(state, argument);
    else if (key == ARGP_KEY_ARG && !arguments->path)
        arguments->path = argument;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name a recording or a perf.data file");
    else if (key == ARGP_KEY_END && arguments->page)
        check_page(state, arguments);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

static fdotap_error *write_page(const report *found, const struct arguments *arguments) {
    g_autoptr(output) out = NULL;
    TRY(output_open(arguments->page, OUTPUT_SHARED, &out));
    g_autofree char *title = g_path_get_basename(arguments->path);
    report_write_page(found, title, !arguments->omits_source, output_stream(out));
    return output_commit(out);
}

static void print_report(const report *found, const struct arguments *arguments) {
    messages_clear_progress();
    if (arguments->view.as_json)
        print_json(json_incref(found->findings));
    else
        report_write_text(found, arguments->view.rows, stdout);
    if (arguments->page)
        log_info("wrote %s", arguments->page);
}

static fdotap_error *check_verdict(const struct verdict *verdict,
                                   const struct arguments *arguments) {
    if (verdict->level >= arguments->required)
        return NULL;
    fflush(stdout); // The error belongs after the report, also in a log that has both.
    return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                     "%s: the verdict is %s, and --require asks for %s. %s",
                                     arguments->path, evidence_level_name(verdict->level),
                                     evidence_level_name(arguments->required), verdict->reason),
                           "%s", verdict->advice);
}

fdotap_error *command_report(int argc, char **argv, int *ret_status) {
    static const struct argp_child children[] = {{&view_options_parser}, {0}};
    static const struct argp parser = {
        options, parse, "INPUT",
        "Tells what a recording or a perf.data file holds, and whether it is enough."
        "\vExample:\n  fdotap report fdotap.rec --html report.html",
        children};
    g_autoptr(GHashTable) choice = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GPtrArray) selector = g_ptr_array_new_null_terminated(0, NULL, true);
    struct arguments arguments = {.view = {choice}, .selector = selector};
    parse_arguments(&parser, argc, argv, 0, &arguments);

    g_autoptr(fdotap_recording) recording = NULL;
    struct sum_options how = {.selector = (const char *const *)selector->pdata,
                              .binary = g_hash_table_lookup(choice, OPTION_BINARY)};
    TRY(recording_sum_of_paths((const char *const[]){arguments.path, NULL}, &how, &recording));
    g_autoptr(report) found = NULL;
    TRY(report_new(recording, choice, arguments.view.rows, &found));
    if (arguments.page)
        TRY(write_page(found, &arguments));
    if (g_strcmp0(arguments.page, "-") != 0)
        print_report(found, &arguments);
    return check_verdict(&found->verdict, &arguments);
}
