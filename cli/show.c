#include "cli/cli.h"

#include "collector/import/load.h"
#include "writer/profile_file.h"

enum { KEY_FUNCTION = 256, KEY_JSON };

static const struct argp_option options[] = {
    {"function", KEY_FUNCTION, "NAME", 0, "Show only this function, named as in the profile"},
    {"json", KEY_JSON, NULL, 0, "Print one JSON object"},
    {0},
};

struct arguments {
    const char *path, *function;
    bool as_json;
};

static error_t parse(int key, char *argument, struct argp_state *state) {
    struct arguments *arguments = state->input;
    if (key == KEY_FUNCTION)
        arguments->function = argument;
    else if (key == KEY_JSON)
        arguments->as_json = true;
    else if (key == ARGP_KEY_ARG && !arguments->path)
        arguments->path = argument;
    else if (key == ARGP_KEY_NO_ARGS)
        argp_error(state, "name a profile");
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

fdotap_error *command_show(int argc, char **argv, int *ret_status) {
    static const struct argp parser = {options, parse, "FILE",
                                       "Prints an fdata, gcov, LLVM or MemProf profile."
                                       "\vExample:\n  fdotap show app.fdata --function main"};
    struct arguments arguments = {0};
    parse_arguments(&parser, argc, argv, 0, &arguments);

    g_autoptr(input) in = NULL;
    TRY(input_open(arguments.path, &in));
    if (recording_input_recognized(in))
        return error_with_hint(
            error_new(FDOTAP_ERR_BAD_MAGIC, "%s: a recording, not a profile", in->name),
            "'fdotap report' describes it, and 'fdotap convert' makes profiles from it");
    g_autoptr(profile_file) file = NULL;
    TRY(profile_file_read(in, &file));
    if (!arguments.as_json)
        return error_in(file->reader->show(file->profile, arguments.function, stdout), "%s",
                        in->name);
    json_t *json = NULL;
    TRY(error_in(file->reader->to_json(file->profile, arguments.function, &json), "%s", in->name));
    print_json(json);
    return NULL;
}
