// Writes several profiles of one binary: all of them, or none.
#pragma once

#include "writer/family.h"

struct wanted_output {
    const struct profile_family *family;
    const struct output_format *format;
    char *path;
};

// An array of struct wanted_output that owns the paths.
GArray *wanted_outputs_new(void);

// Fails if a profile at `path` would replace the binary.
fdotap_error *output_check_spares(const char *path, const writer_job *job);

// Families run side by side, each on a thread of its own.
fdotap_error *outputs_write(writer_job *job, const GArray *wanted);
