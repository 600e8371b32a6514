// Inline stacks from Go's own table. It has the facts that DWARF has, survives stripping, and
// spells names as Go's tools expect them.
#pragma once

#include "core/go_table.h"
#include "symbolizer/inline_stacks.h"

// What the locations point to. It does not need the table.
typedef struct go_scopes go_scopes;

// Sets the location of each of the ascending addresses that lies in a Go function, with file names,
// and leaves the others alone. New scopes are numbered from `*scope_count`, which grows.
go_scopes *go_stacks_find(const struct go_table *table, const uint64_t *addresses, size_t count,
                          struct source_location *locations, size_t *scope_count);
void go_scopes_free(go_scopes *scopes);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(go_scopes, go_scopes_free)

// The first function whose inline tree was damaged, or NULL. Such code is given to the function.
const char *go_scopes_damaged_function(const go_scopes *scopes);
