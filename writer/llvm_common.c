#include "writer/llvm_common.h"

#include "core/numbers.h"

#include <stdlib.h>

static int compare_descending(const void *a, const void *b) {
    return COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

struct count_summary summarize_counts(GArray *counts) {
    static const uint32_t cutoffs[SUMMARY_CUTOFFS] = {
        10000,  100000, 200000, 300000, 400000, 500000, 600000, 700000,
        800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999,
    };
    struct count_summary summary = {.count = counts->len};
    uint64_t *values = (uint64_t *)counts->data;
    size_t nonzero = 0; // Zeros are most of a profile and reach no cutoff, so they skip the sort.
    for (size_t i = 0; i < counts->len; i++) {
        uint64_t value = values[i];
        summary.total = saturating_add(summary.total, value);
        summary.max_count = MAX(summary.max_count, value);
        values[i] = 0;
        if (value)
            values[nonzero++] = value;
    }
    if (nonzero)
        qsort(values, nonzero, sizeof *values, compare_descending);

    uint64_t sum = 0, least = 0;
    size_t taken = 0;
    for (size_t i = 0; i < SUMMARY_CUTOFFS; i++) {
        uint64_t goal = (unsigned __int128)summary.total * cutoffs[i] / 1000000;
        while (taken < nonzero && (sum < goal || values[taken] == least)) {
            least = values[taken++];
            sum = saturating_add(sum, least);
        }
        summary.cutoffs[i] = (struct summary_cutoff){cutoffs[i], least, taken};
    }
    return summary;
}
