// The options that `report` and `diff` share.
#pragma once

#include <argp.h>
#include <glib.h>
#include <stdbool.h>

struct view_options {
    GHashTable *binary_choice; // Of writer/binary_choice.h. The caller makes it, to own its values.
    size_t rows;
    bool as_json;
};

// A child parser, whose input is a struct view_options.
extern const struct argp view_options_parser;

// Adds the value of --debug-dir to those before it, in a table that owns its values.
void add_debug_directories(GHashTable *choice, const char *directories);
