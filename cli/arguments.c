// Argument parsing that every command shares.
#include "cli/cli.h"

#include "core/labels.h"

#include <inttypes.h>
#include <stdlib.h>

const char *argp_program_version = "fdotap " FDOTAP_VERSION;

static error_t parse_common(int key, char *argument, struct argp_state *state) {
    if (key == ARGP_KEY_INIT)
        state->child_inputs[0] = state->input;
    else if (key == 'q')
        messages_set_quiet();
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

void parse_arguments(const struct argp *parser, int argc, char **argv, unsigned flags,
                     void *input) {
    static const struct argp_option options[] = {
        {"quiet", 'q', NULL, 0, "Print only warnings and errors", -1},
        {0},
    };
    const struct argp_child children[] = {{parser}, {0}};
    const struct argp common = {options, parse_common, .children = children};
    argp_err_exit_status = EXIT_USAGE;
    if (argp_parse(&common, argc, argv, flags, NULL, input) != 0)
        exit(EXIT_USAGE);
}

uint64_t parse_count(struct argp_state *state, const char *option, const char *text, uint64_t min,
                     uint64_t max) {
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    guint64 value = 0;
    if (!g_ascii_string_to_unsigned(trimmed, 10, min, max, &value, NULL))
        argp_error(state, "%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                   option, min, max, text);
    return value;
}

double parse_real(struct argp_state *state, const char *option, const char *text, double min,
                  double max) {
    g_autofree char *trimmed = g_strstrip(g_strdup(text));
    char *end;
    double value = g_ascii_strtod(trimmed, &end);
    if (end == trimmed || *end || !(value >= min && value <= max))
        argp_error(state, "%s takes a number from %g to %g, not '%s'", option, min, max, text);
    return value;
}

double parse_threshold(struct argp_state *state, const char *text) {
    g_autofree char *number = g_strstrip(g_strdup(text));
    bool is_percent = g_str_has_suffix(number, "%");
    if (is_percent)
        number[strlen(number) - 1] = 0;
    double value = parse_real(state, "--threshold", number, 0, 100);
    return is_percent || value > 1 ? value / 100 : value;
}

void usage_check(struct argp_state *state, fdotap_error *err) {
    if (!err)
        return;
    print_error(err);
    fdotap_error_free(err);
    argp_state_help(state, stderr, ARGP_HELP_STD_ERR);
}

enum evidence_level parse_required_level(struct argp_state *state, const char *text) {
    for (enum evidence_level level = EVIDENCE_FAIR; level <= EVIDENCE_GOOD; level++)
        if (g_ascii_strcasecmp(text, evidence_level_name(level)) == 0)
            return level;
    argp_error(state, "--require takes good or fair, not '%s'", text);
    return EVIDENCE_GOOD;
}

void parse_selector(struct argp_state *state, char *text, GPtrArray *selector) {
    usage_check(state, selector_check((const char *const[]){text, NULL}));
    g_ptr_array_add(selector, text);
}
