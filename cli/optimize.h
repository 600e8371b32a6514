// The parts of `fdotap optimize`.
#pragma once

#include "core/error.h"

// cli/optimize_input.c: gives every run of the command the standard input that the first one had.

typedef struct replayed_input replayed_input;

// Call it before the first run. From a pipe, it passes the bytes on and keeps a copy.
fdotap_error *replayed_input_start(replayed_input **ret);

// A descriptor for a further run. What was neither a file nor a pipe is replayed as empty.
fdotap_error *replayed_input_open(replayed_input *input, int *ret_fd);

void replayed_input_free(replayed_input *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(replayed_input, replayed_input_free)

// cli/optimize_compare.c

struct comparison_request {
    // Each is the file to execute, then the arguments from argv[0] on, then NULL.
    char **original, **optimized;
    replayed_input *input;
    unsigned rounds; // 0 to choose by how long the first round takes.
};

// Runs both in turns, and describes the change in lines of text that call the new binary `name`.
// A difference in behaviour is FDOTAP_ERR_MISMATCH.
fdotap_error *compare_binaries(const struct comparison_request *request, const char *name,
                               char **ret_report);

// cli/optimize_scratch.c: files that are removed at the end, also if that is a signal.

// Makes an empty file in the folder of `beside`. The name lives until scratch_remove_all.
fdotap_error *scratch_create(const char *beside, const char *suffix, const char **ret_path);

// A file without a name, in the temporary directory.
fdotap_error *scratch_open_nameless(int *ret_fd);

void scratch_keep(const char *path);
void scratch_remove_all(void);
