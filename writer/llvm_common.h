// What LLVM's profile formats share: the hash of a name, and the summary that tells the compiler
// which counts are hot.
#pragma once

#include "core/name_hash.h"

#include <glib.h>
#include <stdint.h>

enum { SUMMARY_CUTOFFS = 16 };

// The `count` largest counts, of which `min_count` is the least, make up `cutoff` millionths of the
// total. Equal counts are taken together.
struct summary_cutoff {
    uint64_t cutoff, min_count, count;
};

struct count_summary {
    uint64_t total, max_count, count;
    struct summary_cutoff cutoffs[SUMMARY_CUTOFFS];
};

// Summarizes an array of uint64_t, zeros included. Reorders the array.
struct count_summary summarize_counts(GArray *counts);
