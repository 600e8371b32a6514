// The sample profile that a build would give if each of its instructions ran once. The writers make
// it, so it has exactly the names and places that they would give to the build's code.
#pragma once

#include "writer/sample/profile.h"

typedef bool name_filter(const char *name, void *context);

// Covers the functions whose symbols `is_wanted` picks, and what is inlined into them. `like` tells
// which compiler's rules apply. `options` are those of writer/binary_choice.h.
fdotap_error *outline_of_build(const char *binary, GHashTable *options, struct sample_encoding like,
                               name_filter *is_wanted, void *context, sample_profile **ret);
