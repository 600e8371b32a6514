// What the commands share. A command parses its arguments, calls the library and prints. It returns
// an error for main to print, or NULL; argp itself exits with EXIT_USAGE on wrong usage.
#pragma once

#include <fdotap/convert.h>

#include "core/error.h"
#include "writer/evidence.h"

#include <argp.h>
#include <jansson.h>

enum { EXIT_USAGE = 2 };

// argv[0] is "fdotap NAME". `*ret_status` starts as 0, and counts only if there is no error.
typedef fdotap_error *command_fn(int argc, char **argv, int *ret_status);

command_fn command_record, command_convert, command_merge, command_reduce, command_report,
    command_show, command_diff, command_check, command_doctor, command_verify, command_optimize,
    command_perf2bolt, command_create_gcov, command_llvm_profgen;

// cli/arguments.c

// argp_parse, plus the options that every command has: --quiet, --help and --version.
void parse_arguments(const struct argp *parser, int argc, char **argv, unsigned flags, void *input);

// These exit with a message that names `option` if the text is no such number.
uint64_t parse_count(struct argp_state *state, const char *option, const char *text, uint64_t min,
                     uint64_t max);
double parse_real(struct argp_state *state, const char *option, const char *text, double min,
                  double max);

// The value of --threshold, as a share: 80%, 80 and 0.8 all give 0.8.
double parse_threshold(struct argp_state *state, const char *text);

// The value of --require.
enum evidence_level parse_required_level(struct argp_state *state, const char *text);

// Appends the value of --select to a NULL-terminated array.
#define SELECT_SUMMARY "Only counts with such a label, such as service=web (repeatable)"
void parse_selector(struct argp_state *state, char *text, GPtrArray *selector);

// Exits with the error as wrong usage, unless it is NULL.
void usage_check(struct argp_state *state, fdotap_error *err);

// cli/output_options.c

// A child parser for --binary and every format's flags. Its input is a fdotap_converter.
const struct argp *output_options_parser(void);

// The same, without the flags that name a profile's file.
const struct argp *format_options_parser(void);

// Adds the formats of --format.
void parse_formats(struct argp_state *state, fdotap_converter *converter, const char *list);

enum { DEFAULT_MIN_SAMPLES = 50 };

// cli/messages.c

// Sends the library's messages to standard error, with progress and colour on a terminal only.
void messages_start(void);
void messages_set_quiet(void);
void messages_clear_progress(void);
void print_error(const fdotap_error *err);

// Prints the value and a newline to standard output, and releases it.
void print_json(json_t *value);
