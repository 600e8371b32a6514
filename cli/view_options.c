#include "cli/view_options.h"

#include "cli/cli.h"
#include "writer/binary_choice.h"

enum { KEY_JSON = 512, KEY_TOP, KEY_BINARY, KEY_DEBUG_DIR, KEY_DEBUG_FILE };
enum { DEFAULT_ROWS = 10 };

static const struct argp_option options[] = {
    {"json", KEY_JSON, NULL, 0, "Print one JSON object"},
    {"top", KEY_TOP, "N", 0, "List the first N of everything (default 10)"},
    {OPTION_BINARY, KEY_BINARY, "PATH", 0,
     "The binary to judge, or its unstripped twin (default: the one that convert takes)"},
    {OPTION_DEBUG_DIR, KEY_DEBUG_DIR, "DIR[:DIR...]", 0,
     "Also look for binaries and debug files there"},
    {OPTION_DEBUG_FILE, KEY_DEBUG_FILE, "FILE", 0, "That binary's separate debug file"},
    {0},
};

void add_debug_directories(GHashTable *choice, const char *directories) {
    const char *earlier = g_hash_table_lookup(choice, OPTION_DEBUG_DIR);
    g_hash_table_insert(choice, OPTION_DEBUG_DIR, g_strjoin(":", earlier ?: "", directories, NULL));
}

static error_t parse(int key, char *argument, struct argp_state *state) {
    struct view_options *view = state->input;
    if (key == ARGP_KEY_INIT)
        view->rows = DEFAULT_ROWS;
    else if (key == KEY_JSON)
        view->as_json = true;
    else if (key == KEY_TOP)
        view->rows = parse_count(state, "--top", argument, 0, UINT32_MAX);
    else if (key == KEY_BINARY || key == KEY_DEBUG_FILE)
        g_hash_table_insert(view->binary_choice,
                            key == KEY_BINARY ? OPTION_BINARY : OPTION_DEBUG_FILE,
                            g_strdup(argument));
    else if (key == KEY_DEBUG_DIR)
        add_debug_directories(view->binary_choice, argument);
    else
        return ARGP_ERR_UNKNOWN;
    return 0;
}

const struct argp view_options_parser = {options, parse};
