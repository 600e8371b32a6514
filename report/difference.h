// How far two recordings or profiles agree. Each side's counts become shares of its total, and the
// overlap is the sum, over all places, of the smaller share: 1 for the same shape at any scale.
#pragma once

#include "core/recording.h"
#include "writer/profile_file.h"

// One of the two is set.
struct difference_side {
    const char *name; // For messages.
    const fdotap_recording *recording;
    const profile_file *profile;
};

struct moved_function {
    char *name; // As the inputs have it.
    double shares[2];
    double lost; // Its part of what the overlap lacks, which includes changes inside it.
};

typedef struct difference {
    double overlap, function_overlap;
    bool by_function;  // Two profiles of different kinds: only whole functions compare.
    GArray *functions; // struct moved_function: those that differ, the most moved first.
} difference;

// `options` are those of binary_choice.h, for the recordings.
fdotap_error *difference_new(const struct difference_side sides[2], GHashTable *options,
                             difference **ret);
void difference_free(difference *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(difference, difference_free)
