// An indexed profile for people and for scripts. Both forms come from one description, so they
// hold the same facts under the same names.
#pragma once

#include "writer/family.h"
#include "writer/indexed/container.h"

// With `function`, only that one's records, found through the hash tables.
fdotap_error *indexed_to_json(const fdotap_indexed *profile, const char *function, json_t **ret);
fdotap_error *indexed_show(const fdotap_indexed *profile, const char *function, FILE *out);

// Each counter, and the bytes of each allocation context.
fdotap_error *indexed_each_count(const fdotap_indexed *profile, profile_count_fn *visit,
                                 void *context);
