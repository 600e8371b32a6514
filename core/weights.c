#include "core/weights.h"

#include "core/numbers.h"

#include <math.h>

#define UINT128_MAX (~(uint128)0)

uint128 wide_add(uint128 a, uint128 b) {
    return a > UINT128_MAX - b ? UINT128_MAX : a + b;
}

uint128 wide_mul(uint128 a, uint128 b) {
    return b && a > UINT128_MAX / b ? UINT128_MAX : a * b;
}

uint64_t mean_cycles(uint128 total, uint128 count) {
    g_assert(count);
    uint128 mean = wide_add(total, count / 2) / count;
    return (uint64_t)CLAMP(mean, 1, UINT64_MAX);
}

uint64_t greatest_common_divisor(uint64_t a, uint64_t b) {
    while (b) {
        uint64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

void weighted_table_merge(struct count_table *into, struct table_weight *into_weight,
                          const struct count_table *from, const struct table_weight *from_weight,
                          uint64_t times) {
    into_weight->counts = wide_add(into_weight->counts, wide_mul(from_weight->counts, times));
    into_weight->cycles = wide_add(into_weight->cycles, wide_mul(from_weight->cycles, times));
    if (!from->size)
        return;
    g_assert(from_weight->unit); // See recording_weigh.
    uint64_t unit = greatest_common_divisor(into_weight->unit, from_weight->unit);
    if (into_weight->unit > unit)
        count_table_multiply(into, into_weight->unit / unit);
    into_weight->unit = unit;
    count_table_merge(into, from, saturating_mul(from_weight->unit / unit, times));
}

double table_weight_scale(const struct table_weight *table, const struct table_weight *pool) {
    if (!table->unit || !pool->cycles || wide_mul(pool->counts, table->unit) == pool->cycles)
        return 1;
    return (double)table->unit * (double)pool->counts / (double)pool->cycles;
}

uint64_t scale_count(uint64_t value, double scale) {
    if (scale == 1 || !value)
        return value;
    double scaled = round((double)value * scale);
    return scaled < 0x1p64 ? MAX((uint64_t)scaled, 1) : UINT64_MAX;
}
