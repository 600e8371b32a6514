// The flags of every format, made from the families' tables.
#include "cli/cli.h"

#include "writer/converter.h"

// A flag's key is its index among the flags, plus this.
enum { FIRST_KEY = 0x10000, GROUP_OUTPUTS = 10, GROUP_OPTIONS };

static GArray *flags; // struct argp_option.

static error_t parse_flag(int key, char *argument, struct argp_state *state) {
    if (key < FIRST_KEY || key - FIRST_KEY >= (int)flags->len)
        return ARGP_ERR_UNKNOWN;
    const struct argp_option *flag = &g_array_index(flags, struct argp_option, key - FIRST_KEY);
    usage_check(state, flag->group == GROUP_OUTPUTS
                           ? fdotap_converter_add_output(state->input, flag->name, argument)
                           : fdotap_converter_set(state->input, flag->name, argument));
    return 0;
}

static void add_flag(const char *name, const char *argument, const char *summary, int group) {
    struct argp_option flag = {name, name ? FIRST_KEY + (int)flags->len : 0, argument, 0, summary,
                               group};
    g_array_append_val(flags, flag);
}

// A process runs one command, and so needs one of the two forms.
static const struct argp *make_parser(bool with_outputs) {
    static struct argp parser = {.parser = parse_flag};
    if (flags)
        return &parser;
    flags = g_array_new(true, true, sizeof(struct argp_option));
    if (with_outputs)
        add_flag(NULL, NULL, "Profiles to write (- is standard output):", GROUP_OUTPUTS);
    FOR_EACH_ROW(family, format, outputs) {
        if (with_outputs)
            add_flag(format->name, "FILE", format->summary, GROUP_OUTPUTS);
    }
    add_flag(NULL, NULL, "How to write the profiles:", GROUP_OPTIONS);
    for (const struct format_option *option = converter_options; option->name; option++)
        add_flag(option->name, option->argument, option->summary, GROUP_OPTIONS);
    FOR_EACH_ROW(family, option, options) {
        add_flag(option->name, option->argument, option->summary, GROUP_OPTIONS);
    }
    parser.options = (const struct argp_option *)(void *)flags->data;
    return &parser;
}

const struct argp *output_options_parser(void) {
    return make_parser(true);
}

const struct argp *format_options_parser(void) {
    return make_parser(false);
}

void parse_formats(struct argp_state *state, fdotap_converter *converter, const char *list) {
    g_autofree char *lower = g_ascii_strdown(list, -1);
    g_auto(GStrv) names = g_strsplit(lower, ",", -1);
    for (char **name = names; *name; name++)
        usage_check(state, converter_add_format(converter, g_strstrip(*name)));
}
