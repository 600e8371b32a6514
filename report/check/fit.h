// How much of a stored profile still fits a new build, judged without running it. A count fits if
// the profile's consumer would apply it to the code that it was counted for.
#pragma once

#include "core/array.h"
#include "writer/profile_file.h"

enum loss_cause {
    LOSS_MISSING, // The build has no function of that name.
    LOSS_CHANGED, // Its lines have shifted or, for fdata, its edges.
    LOSS_CALLS,   // Only some of its calls are gone.
};

// Counts of an inlined body that are lost because its call has moved belong to the caller.
struct function_loss {
    const char *name; // Borrowed from the profile.
    double counts;
    enum loss_cause cause;
};
DEFINE_ARRAY(loss_array, struct function_loss);

typedef struct profile_fit {
    double counts, lost;
    size_t functions;   // That have counts.
    loss_array *losses; // Largest first.
} profile_fit;

// `options` are those of writer/binary_choice.h, for finding debug files.
fdotap_error *profile_fit_measure(const profile_file *profile, const char *binary,
                                  GHashTable *options, profile_fit **ret);
void profile_fit_free(profile_fit *fit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_fit, profile_fit_free)
