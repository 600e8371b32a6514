// The converter's private side, for the command line.
#pragma once

#include <fdotap/convert.h>

#include "writer/family.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(fdotap_converter, fdotap_converter_free)

// The options that belong to no family, such as "binary". Ends with a row whose name is NULL.
extern const struct format_option converter_options[];

bool converter_has_outputs(const fdotap_converter *converter);

// Whether an output of that format was asked for.
bool converter_has_format(const fdotap_converter *converter, const char *name);

// The option's value, or NULL.
const char *converter_option(const fdotap_converter *converter, const char *name);

// Whether an output would replace the file at `path`.
bool converter_overwrites(const fdotap_converter *converter, const char *path);

// Fails now, before a long recording, if an output cannot be created or the binary opened.
fdotap_error *converter_check(const fdotap_converter *converter);

// For commands that name the files themselves: a list of struct wanted_output without paths.
fdotap_error *converter_add_format(fdotap_converter *converter, const char *format);
const GArray *converter_formats(const fdotap_converter *converter);

// Name to value, as a job takes them. Borrowed.
GHashTable *converter_option_table(const fdotap_converter *converter);
