#include "writer/indexed/heap_estimate.h"

#include <math.h>

enum { MIN_WATCHED = 8 }; // Blocks that may speak for a context of which they are a small part.

// Access counts rest on an assumed speed of the program, which a tight loop on a recent CPU passes
// by nearly this factor.
enum { SPEED_MARGIN = 5 };

// The one-sided 99% upper bound of a Poisson mean after `count` events, by Wilson and Hilferty.
static double poisson_bound(double count) {
    double n = count + 1;
    return n * pow(1 - 1 / (9 * n) + 2.3263 / (3 * sqrt(n)), 3);
}

static bool is_representative(const struct heap_figures *figures) {
    const uint64_t *of = figures->of;
    for (size_t i = 0; i < HEAP_MIN_SIZE; i++)
        if (of[i] == UINT64_MAX)
            return false; // Saturated, so the ratios mean nothing.
    return of[HEAP_EXPOSURE] && of[HEAP_WATCHED] && of[HEAP_WATCHED_BYTES] &&
           of[HEAP_WATCHED] >= of[HEAP_SAMPLES] / 2 &&
           (of[HEAP_WATCHED] >= MIN_WATCHED || of[HEAP_WATCHED_BYTES] >= of[HEAP_BYTES] / 2);
}

// In accesses per byte and second, as a mean over blocks.
static double density_bound(const struct heap_figures *figures, double blocks,
                            double seen_density) {
    if (!is_representative(figures))
        return INFINITY;
    const uint64_t *of = figures->of;
    double sightings = (double)of[HEAP_SIGHTINGS], bytes = (double)of[HEAP_WATCHED_BYTES];
    // There may have been more sightings like those seen, and a few of the worst kind.
    double growth = sightings ? (poisson_bound(sightings) - poisson_bound(0)) / sightings : 1;
    double accesses = growth * of[HEAP_ACCESSES] + poisson_bound(0) * of[HEAP_BLIND_SPOT] / bytes;
    // They may have been spread evenly over time, or evenly over blocks, however short-lived.
    double over_time = accesses / (of[HEAP_EXPOSURE] / 1e3);
    double over_blocks = accesses / bytes * of[HEAP_TURNOVER] / HEAP_RATE_UNIT / blocks;
    return fmax(fmax(growth, SPEED_MARGIN) * seen_density, fmax(over_time, over_blocks));
}

static uint64_t rounded_up(double value) {
    return value < 0x1p64 ? (uint64_t)ceil(value) : UINT64_MAX;
}

struct memprof_block heap_estimate(const struct heap_figures *figures) {
    const uint64_t *of = figures->of;
    double blocks = fmax((double)of[HEAP_BLOCKS] / HEAP_BLOCKS_UNIT, 1), count = round(blocks);
    double seen = (double)of[HEAP_DENSITY] / HEAP_BLOCKS_UNIT / blocks;
    double density = fmax(seen, fmin(density_bound(figures, blocks, seen), UNPROVEN_DENSITY));
    double per_byte = (double)of[HEAP_ALL_ACCESSES] / fmax((double)of[HEAP_BYTES], 1);
    return (struct memprof_block){{
        [MEMPROF_ALLOC_COUNT] = (uint64_t)count,
        [MEMPROF_TOTAL_SIZE] = of[HEAP_BYTES],
        [MEMPROF_MIN_SIZE] = of[HEAP_MIN_SIZE],
        [MEMPROF_MAX_SIZE] = of[HEAP_MAX_SIZE],
        [MEMPROF_TOTAL_LIFETIME] = (uint64_t)(of[HEAP_LIFETIME_US] / 1e3 * (count / blocks)),
        [MEMPROF_MIN_LIFETIME] = of[HEAP_MIN_LIFETIME_US] / 1000,
        [MEMPROF_MAX_LIFETIME] = of[HEAP_MAX_LIFETIME_US] / 1000,
        [MEMPROF_TOTAL_ACCESS_COUNT] = of[HEAP_ALL_ACCESSES],
        [MEMPROF_TOTAL_ACCESS_DENSITY] = rounded_up(100 * per_byte * count),
        [MEMPROF_TOTAL_LIFETIME_ACCESS_DENSITY] = rounded_up(100 * density * count),
    }};
}
