// What a recording holds, and whether it is enough. The findings are one JSON object, which
// docs/report.md describes. The text and the page are both made from it, so the three agree.
#pragma once

#include "report/hot_code.h"
#include "report/verdict.h"

#include <jansson.h>
#include <stdio.h>

typedef struct report {
    const fdotap_recording *recording;
    GHashTable *options;
    GPtrArray *views;  // struct binary_view.
    GArray *functions; // struct hot_function: all of them.
    struct verdict verdict;
    json_t *findings;
    fdotap_recording *flattened; // What the views point to, if the recording has labels.
} report;

// Borrows both. `options` are those of binary_choice.h, and may be NULL. The lists of the
// hottest things have at most `rows` rows.
fdotap_error *report_new(const fdotap_recording *recording, GHashTable *options, size_t rows,
                         report **ret);

// The same, for the plain recording of a job, with that job's binary as the one to judge.
fdotap_error *report_around(const writer_job *chosen, size_t rows, report **ret);

void report_free(report *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(report, report_free)

// For a terminal, with at most `rows` binaries.
void report_write_text(const report *self, size_t rows, FILE *out);

// One page that needs no other file. With `quotes_source` it holds the text of the source lines
// that it names, where their files can be read.
void report_write_page(const report *self, const char *title, bool quotes_source, FILE *out);
