#include "collector/lookahead/pacing/panel.h"

// So many places go by recent usage, and as many again evenly, since an idle thread may wake.
#define PLACES 32.0
// All threads are drawn anew when the budget has earned this much, about a trace for each place.
#define EARNINGS_PER_DRAW_NS 300e6
// Until then a thread's draw stands, while the chance that it should have is within this factor.
#define MOST_DRIFT 2.0

struct draw {
    double chance;
    bool is_chosen;
};

struct panel {
    GRand *random;
    GHashTable *draws; // By thread.
    double earned_at_draw;
};

static GHashTable *new_draws(void) {
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

panel *panel_new(GRand *random) {
    panel *self = g_new(panel, 1);
    *self = (panel){.random = random, .draws = new_draws()};
    return self;
}

void panel_free(panel *self) {
    g_hash_table_unref(self->draws);
    g_free(self);
}

// This must not depend on whether the thread was chosen, or its chance would be untrue.
static bool still_stands(const struct draw *draw, double chance) {
    if (!draw || (chance == 1 && draw->chance < 1))
        return false;
    return chance <= draw->chance * MOST_DRIFT && draw->chance <= chance * MOST_DRIFT;
}

void panel_choose(panel *self, candidate_array *threads, double earned) {
    if (earned - self->earned_at_draw >= EARNINGS_PER_DRAW_NS) {
        g_hash_table_remove_all(self->draws);
        self->earned_at_draw = earned;
    }
    g_autoptr(GHashTable) before = self->draws;
    self->draws = new_draws();
    double total = 0, even = PLACES / MAX(threads->count, 1);
    for (size_t i = 0; i < threads->count; i++)
        total += threads->items[i].usage;

    // One random number for all, so that the chosen stand in for the whole and not just on average.
    double position = g_rand_double(self->random);
    size_t kept = 0;
    for (size_t i = 0; i < threads->count; i++) {
        struct candidate thread = threads->items[i];
        double by_usage = total ? PLACES * thread.usage / total : even;
        struct draw draw = {.chance = thread.usage >= BUSY_USAGE ? 1 : MIN(by_usage + even, 1)};
        const struct draw *last = g_hash_table_lookup(before, GINT_TO_POINTER(thread.tid));
        if (still_stands(last, draw.chance)) {
            draw = *last;
        } else {
            position += draw.chance;
            draw.is_chosen = position >= 1;
            position -= draw.is_chosen;
        }
        g_hash_table_insert(self->draws, GINT_TO_POINTER(thread.tid),
                            g_memdup2(&draw, sizeof draw));
        thread.chance = draw.chance;
        if (draw.is_chosen)
            threads->items[kept++] = thread;
    }
    g_array_set_size(&threads->raw, kept);
}
