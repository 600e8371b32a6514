#include "tests/support/test.h"

#include "core/statistics.h"

#include <math.h>

static const struct size {
    const char *name;
    size_t count;
} sizes[] = {{"2 values", 2}, {"5 values", 5}, {"10 values", 10}, {"11 values", 11}, {"50", 50}};

static double normal(GRand *random) {
    return sqrt(-2 * log(1 - g_rand_double(random))) * cos(2 * G_PI * g_rand_double(random));
}

static void test_holds_the_true_mean_19_times_in_20(void **state) {
    const struct size *size = *state;
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int held = 0;
    for (int trial = 0; trial < 20000; trial++) {
        double values[50];
        for (size_t i = 0; i < size->count; i++)
            values[i] = 7 + 3 * normal(random);
        struct interval interval = mean_interval(values, size->count);
        held += interval.low <= 7 && 7 <= interval.high;
    }
    assert_in_range(held, 18900, 19100);
}

int main(void) {
    return RUN_ROWS(test_holds_the_true_mean_19_times_in_20, sizes);
}
