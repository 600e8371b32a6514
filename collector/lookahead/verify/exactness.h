// Compares look-ahead's traces with what a program really does. It starts a command and stops its
// first thread again and again. Each time it makes a chain of links from no more than samples would
// have, and single-steps the thread along each. Then it kills the command, if that still runs.
#pragma once

#include "core/error.h"

#include <stdint.h>

struct exactness {
    uint64_t traces, links, branches, instructions; // What was compared and found right.
    uint64_t differences;
    bool has_threads;           // They may change memory under a trace, which then differs.
    char first_difference[128]; // In words.
};

// The command's standard streams are /dev/null.
fdotap_error *exactness_measure(char **command, unsigned traces, unsigned branches,
                                struct exactness *ret);
