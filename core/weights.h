// What a count stands for. A sample taken every 4 ms stands for four times the work of one taken
// every millisecond, so counts are added by weight, and turned back into counts only for output.
//
// Weight is CPU time, in the cycles of a nominal 3 GHz CPU. All arithmetic here is on whole numbers
// that stop at their maximum, which keeps merging associative and commutative.
#pragma once

#include "core/count_table.h"

typedef unsigned __int128 uint128;

enum {
    CYCLES_PER_NS = 3,
    // Typical of optimized programs. They matter only between inputs of different events.
    CYCLES_PER_BRANCH = 4,
    CYCLES_PER_TAKEN_BRANCH = 6,
    // For inputs that do not say: the rates at which format version 1 recorded a command.
    ASSUMED_TIMER_CYCLES = 1000000000 / 3989 * CYCLES_PER_NS,
    ASSUMED_STACK_CYCLES = 500009 * CYCLES_PER_TAKEN_BRANCH,
    ASSUMED_STACK_DEPTH = 32,
    ASSUMED_ACCESS_CYCLES = 10007,
};

// The weight of one table of counts. All zeros is that of an empty table.
struct table_weight {
    uint64_t unit;  // The cycles that a value of 1 in the table stands for. 0 if it has no rows.
    uint128 counts; // How many things were counted, each as often as its input's merge weight says.
    uint128 cycles; // What they stand for together.
};

uint128 wide_add(uint128 a, uint128 b);
uint128 wide_mul(uint128 a, uint128 b);

uint64_t greatest_common_divisor(uint64_t a, uint64_t b);

// `total / count`, rounded, and at least 1. `count` must not be 0.
uint64_t mean_cycles(uint128 total, uint128 count);

// For a table whose values are cycles: notes `counts` more things of `cycles` each.
static inline void table_weight_add(struct table_weight *weight, uint64_t counts, uint64_t cycles) {
    weight->unit = 1;
    weight->counts += counts;
    weight->cycles += (uint128)counts * cycles;
}

// Adds `from`, `times` over. The sum's unit is the greatest common divisor of the two, so tables of
// one rate add up as plain counts, and nothing is ever rounded.
void weighted_table_merge(struct count_table *into, struct table_weight *into_weight,
                          const struct count_table *from, const struct table_weight *from_weight,
                          uint64_t times);

// The factor that turns a table's values into counts with the same total as the counts that went
// into `pool`, which is the table's own weight or a sum of several. It is exactly 1 where all of
// them had one rate.
double table_weight_scale(const struct table_weight *table, const struct table_weight *pool);

// Rounds to the nearest count, but never makes something that happened a 0.
uint64_t scale_count(uint64_t value, double scale);
