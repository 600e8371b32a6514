// How often each line of a Go program called each function. Calls that the compiler inlined count
// too, so the profile of an optimized build gives the same edges as that of a plain one.
#pragma once

#include "core/array.h"
#include "core/go_table.h"
#include "writer/job.h"

struct go_callable {
    const char *name, *file; // The file may be NULL.
    uint32_t start_line;
    bool is_wrapper;
};
DEFINE_ARRAY(go_callable_array, struct go_callable);

// The words of `edges`. The caller and the callee are indexes into `functions`.
enum { CALL_CALLER, CALL_LINE, CALL_CALLEE };

typedef struct go_calls {
    go_callable_array *functions;
    GArray *edges;            // struct count_row, sorted. Each has one value, the number of calls.
    struct go_scopes *scopes; // Holds the strings.
} go_calls;

fdotap_error *go_calls_count(const writer_job *job, const struct go_table *table, go_calls **ret);
void go_calls_free(go_calls *calls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(go_calls, go_calls_free)
