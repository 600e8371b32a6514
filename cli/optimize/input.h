// Gives every run of the command the standard input that the first one had.
#pragma once

#include "core/error.h"

typedef struct replayed_input replayed_input;

// Call it before the first run. From a pipe, it passes the bytes on and keeps a copy.
fdotap_error *replayed_input_start(replayed_input **ret);

// A descriptor for a further run. What was neither a file nor a pipe is replayed as empty.
fdotap_error *replayed_input_open(replayed_input *input, int *ret_fd);

void replayed_input_free(replayed_input *input);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(replayed_input, replayed_input_free)
