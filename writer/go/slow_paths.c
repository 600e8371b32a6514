#include "writer/go/slow_paths.h"

#include "core/numbers.h"

enum { CALLS_PER_SLOW_PATH = 100 };

void go_calls_drop_slow_paths(go_calls *calls) {
    struct count_row *edges = (struct count_row *)calls->edges->data;
    g_autofree uint64_t *entries = g_new0(uint64_t, calls->functions->count);
    for (size_t i = 0; i < calls->edges->len; i++)
        add_weighted(&entries[edges[i].key[CALL_CALLEE]], edges[i].value[0], 1);
    size_t kept = 0;
    for (size_t i = 0; i < calls->edges->len; i++)
        if (saturating_mul(edges[i].value[0], CALLS_PER_SLOW_PATH) >=
            entries[edges[i].key[CALL_CALLER]])
            edges[kept++] = edges[i];
    g_array_set_size(calls->edges, kept);
}
