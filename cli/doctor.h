// The checks of `fdotap doctor`. Each adds findings to a JSON list, which is then printed as text
// or as it is.
#pragma once

#include "core/error.h"

#include <jansson.h>

enum finding_status {
    FINDING_OK,
    FINDING_NOTE,    // Something is missing, but the main job works without it.
    FINDING_PROBLEM, // Something stands in the way of a profile or of its use.
};

// `fix` may be NULL.
void add_finding(json_t *findings, const char *check, enum finding_status status, const char *fix,
                 const char *format, ...) G_GNUC_PRINTF(5, 6);

// Adds `success` if `err` is NULL, or else the error with that status.
void add_outcome(json_t *findings, const char *check, const fdotap_error *err,
                 enum finding_status status, const char *success);

// The argument with which `fdotap doctor` only computes for a moment, to be recorded by another.
#define DOCTOR_SUBJECT_OPTION "test-subject"

// Returns the mode that `record` would choose, or NULL if none works.
const char *doctor_check_machine(json_t *findings);
void doctor_check_optimizers(json_t *findings);

fdotap_error *doctor_check_binary(const char *path, json_t *findings);
