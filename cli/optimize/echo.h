// Shows the output of the first run while it goes into the files from which it is compared. A pipe
// would tie fdotap to every process that the command leaves running.
#pragma once

#include "core/error.h"

enum { STREAM_OUTPUT, STREAM_ERRORS, STREAMS };

typedef struct echo echo;

// Copies what is appended to each file to its descriptor. Both are borrowed.
fdotap_error *echo_start(const int files[STREAMS], const int destinations[STREAMS], echo **ret);

// Copies the rest, and ends.
void echo_finish(echo *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(echo, echo_finish)
