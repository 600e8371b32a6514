// Without link-time optimization, Clang can inline only what the file that it compiles defines.
// Counts that are nested below a call into another file would be lost to their function.
#pragma once

#include "writer/sample/probes/probed_code.h"

typedef struct visibility visibility;

// NULL if the binary shows signs of link-time optimization, which sees every function.
visibility *visibility_new(const probed_code *probed);
void visibility_free(visibility *files);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(visibility, visibility_free)

// Whether the file of `caller` probably defines `callee`. `files` may be NULL.
bool visibility_allows(const visibility *files, const struct probe_function *caller,
                       const struct probe_function *callee);
