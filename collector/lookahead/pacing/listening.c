#include "collector/lookahead/pacing/listening.h"

#include <glib.h>

#define WINDOW_NS 10e6
#define RECORD_COST_NS 25e3
#define BUDGET_PART 0.25
#define FREE_RECORDS 200.0 // A short burst does not close our ears.
#define LEAST_CHANCE 0.02
#define KEPT 0.8

void listening_adjust(struct listening *self, uint64_t records, double earned, uint64_t now) {
    self->records = self->records * KEPT + (double)records;
    self->earned = self->earned * KEPT + earned;
    double affordable = FREE_RECORDS + self->earned * BUDGET_PART / RECORD_COST_NS;
    if (self->records <= affordable) {
        self->chance = 1;
        self->window_start = MIN(self->window_start, now);
        self->window_end = UINT64_MAX;
        return;
    }
    self->chance = MAX(affordable / self->records, LEAST_CHANCE);
    if (self->window_end == UINT64_MAX)
        self->window_end = now + (uint64_t)WINDOW_NS;
}

uint64_t listening_advance(struct listening *self, uint64_t now) {
    if (now >= self->window_end) {
        double gap = WINDOW_NS * (1 / self->chance - 1) * g_random_double_range(0.5, 1.5);
        self->window_start = now + (uint64_t)gap;
        self->window_end = self->window_start + (uint64_t)WINDOW_NS;
    }
    return now < self->window_start ? self->window_start : self->window_end;
}
