#include "collector/lookahead/pacing/panel.h"

// So many places go by recent usage, and as many again evenly, since an idle thread may wake.
#define PLACES 32.0

void panel_choose(candidate_array *threads, GRand *random) {
    double total = 0, even = PLACES / MAX(threads->count, 1);
    for (size_t i = 0; i < threads->count; i++)
        total += threads->items[i].usage;

    // One draw for all, so that the chosen stand in for the whole and not just on average.
    double position = g_rand_double(random);
    size_t kept = 0;
    for (size_t i = 0; i < threads->count; i++) {
        struct candidate thread = threads->items[i];
        double by_usage = total ? PLACES * thread.usage / total : even;
        thread.chance = thread.usage >= BUSY_USAGE ? 1 : MIN(by_usage + even, 1);
        position += thread.chance;
        if (position < 1)
            continue;
        position -= 1;
        threads->items[kept++] = thread;
    }
    g_array_set_size(&threads->raw, kept);
}
