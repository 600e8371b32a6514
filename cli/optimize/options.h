// The command line of `fdotap optimize`.
#pragma once

#include <fdotap/record.h>

#include "core/error.h"

typedef struct optimize_options {
    const char *output, *output_directory; // Exactly one is set.
    const char *profile, *prepare, *log;
    char **command;
    GPtrArray *binaries, *compared_files, *bolt_flags; // Of strings.
    struct fdotap_record_options record;
    unsigned runs; // 0 to choose by how long a run takes.
    bool skips_comparison, allows_no_relocations, shows_bolt_log, as_json;
} optimize_options;

// Exits on wrong usage.
optimize_options *optimize_options_parse(int argc, char **argv);
void optimize_options_free(optimize_options *options);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(optimize_options, optimize_options_free)
