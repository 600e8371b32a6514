// Arithmetic on counts. Sums stop at the maximum instead of wrapping, which keeps merging
// associative and a hot count hot.
#pragma once

#include <stdint.h>

static inline uint64_t saturating_add(uint64_t a, uint64_t b) {
    uint64_t sum;
    return __builtin_add_overflow(a, b, &sum) ? UINT64_MAX : sum;
}

static inline uint64_t saturating_mul(uint64_t a, uint64_t b) {
    uint64_t product;
    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

static inline void add_weighted(uint64_t *sum, uint64_t count, uint64_t weight) {
    *sum = saturating_add(*sum, saturating_mul(count, weight));
}

// -1, 0 or 1, for sort functions. Chain keys with `?:`.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int compare_uint64(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}
