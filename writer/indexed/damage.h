// The errors of a damaged indexed profile, which all have the same remedy.
#pragma once

#include "core/error.h"

#define indexed_damage(code, ...)                                                                  \
    error_with_hint(error_new(code, __VA_ARGS__), "copy or generate the profile again")

#define indexed_malformed(...)                                                                     \
    indexed_damage(FDOTAP_ERR_MALFORMED, "malformed indexed profile: " __VA_ARGS__)

#define indexed_bad_header(...)                                                                    \
    indexed_damage(FDOTAP_ERR_BAD_HEADER, "bad header in indexed profile: " __VA_ARGS__)

#define indexed_truncated(part)                                                                    \
    indexed_damage(FDOTAP_ERR_TRUNCATED, "truncated indexed profile: it lacks the end of the %s",  \
                   part)
