// A profile family is a folder with one model, the formats written from it and the readers that
// load them again. The command line, its help and the public API all walk these tables.
#pragma once

#include "writer/job.h"

#include <jansson.h>
#include <stdio.h>

struct output_format {
    const char *name;      // The flag, without its dashes.
    const char *extension; // Of the files that --output-dir holds, without the dot.
    const char *summary;
    // A profile without samples is FDOTAP_ERR_NO_SAMPLES. Writes to `out` need no checks.
    fdotap_error *(*write)(writer_job *job, FILE *out);
    // It names functions and lines, so the reader can add up the profiles of several releases.
    bool is_source_level;
};

struct format_option {
    const char *name;
    const char *argument; // Its name in the help, or NULL if it takes none.
    const char *summary;
    fdotap_error *(*check)(const char *value); // Gives FDOTAP_ERR_USAGE. May be NULL.
};

// Receives one count of a profile. `place` tells the counts of one function apart, and is the same
// for the same place in two profiles.
typedef void profile_count_fn(const char *function, uint64_t place, uint64_t count, void *context);

// `show`, `merge` and `diff` for one kind of file. Callers put the file's name before each error.
struct profile_reader {
    const char *name; // For messages: "fdata".
    // Judges the first bytes of a file, at most INPUT_HEAD_SIZE.
    bool (*recognizes)(const uint8_t *head, size_t size);
    // Keeps a reference to `contents` if it needs them later.
    fdotap_error *(*read)(GBytes *contents, void **ret);
    // Adds a file, `weight` times, to `*sum`, which starts as NULL.
    // A file that is refused leaves the sum as it was.
    fdotap_error *(*add)(void **sum, GBytes *contents, uint64_t weight);
    // Writes a sum, in the format of its first file.
    fdotap_error *(*write)(void *sum, FILE *out);
    // These three take what `read` gave. `function` is NULL for all; a name that the profile lacks
    // is FDOTAP_ERR_UNKNOWN_FUNCTION.
    fdotap_error *(*show)(void *profile, const char *function, FILE *out);
    fdotap_error *(*to_json)(void *profile, const char *function, json_t **ret);
    fdotap_error *(*each_count)(void *profile, profile_count_fn *visit, void *context);
    GDestroyNotify free, free_sum;
    // Adds one sum to another, unless they do not fit. NULL where the order of files matters.
    bool (*absorb)(void *sum, void *other);
    // Whether a place means the same in two profiles. NULL if it always does.
    bool (*places_agree)(const void *a, const void *b);
};

// Each list ends with a row whose name is NULL, or is NULL itself.
struct profile_family {
    const struct output_format *outputs;
    const struct format_option *options;
    const struct profile_reader *readers;
    // Its formats use the binary only within analyses, so they can share a job at one time.
    bool is_concurrent;
    // Its formats use branches and timer samples together, or neither: see writer_job_check_counts.
    bool takes_mixed_counts;
};

// NULL-ended.
extern const struct profile_family *const profile_families[];

extern const struct profile_family bolt_family, sample_family, indexed_family, order_family,
    propeller_family, go_family, pprof_family;

// Walks one list of every family: FOR_EACH_ROW(family, format, outputs) { ... format->name ... }
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are names being declared.
#define FOR_EACH_ROW(family, row, list)                                                            \
    for (const struct profile_family *const *family = profile_families; *family; family++)         \
        for (typeof(*(*family)->list) *row = (*family)->list; row && row->name; row++)
// NOLINTEND(bugprone-macro-parentheses)

// NULL if there is no such format.
const struct output_format *output_format_named(const char *name,
                                                const struct profile_family **ret_family);
