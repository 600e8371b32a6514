#include "collector/lookahead/schedule.h"
#include "tests/support/test.h"

#include <math.h>

#define MS 1e6

static void test_long_stretches_need_no_windows(void **state) {
    for (int detaches = 0; detaches < 2; detaches++) {
        struct schedule plan = schedule_for(0.02, &(struct demand){5 * MS, 1, 10 * MS, detaches});
        assert_true(plan.gap == 0);
        assert_true(plan.share > 0.019 && plan.share < 0.02);
    }
}

// A request takes 100 us, so an empty context costs 0.5% and a window 7%.
static void test_a_database_server(void **state) {
    struct schedule plan = schedule_for(0.02, &(struct demand){0.1 * MS, 1, 12 * MS, true});
    assert_float_equal(plan.window / MS, 142, 1);
    assert_float_equal(plan.gap / MS, 3170, 1);
    assert_float_equal(plan.share, 0.00857, 1e-5);
}

static void test_a_larger_share_keeps_that_server_attached(void **state) {
    assert_true(schedule_for(0.2, &(struct demand){0.1 * MS, 1, 12 * MS, true}).gap == 0);
}

static double between(GRand *random, double least, double greatest) {
    return exp(g_rand_double_range(random, log(least), log(greatest)));
}

static void test_any_demand_keeps_to_the_share(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    int with_gaps = 0;
    for (int i = 0; i < 10000; i++) {
        double share = between(random, 0.001, 0.9);
        struct demand demand = {between(random, 1000, 10 * MS), between(random, 0.001, 200),
                                between(random, 1000, 10000 * MS), i % 2};
        struct schedule plan = schedule_for(share, &demand);
        assert_true(plan.share > 0 && plan.share <= share);
        if (plan.gap == 0) {
            assert_true(plan.switch_cost / demand.stretch < plan.share / 2);
            continue;
        }
        with_gaps++;
        double period = plan.window + plan.gap;
        assert_true(plan.gap > 0 && plan.window > 19.9 * MS && plan.window <= 250 * MS);
        assert_true(plan.share + demand.opening / MAX(demand.busy_cpus, 1) / period <= share);
        if (demand.detaches)
            assert_true(plan.share * period / plan.window <= MAX(share, 0.2) * 1.001);
    }
    assert_in_range(with_gaps, 2000, 8000);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_long_stretches_need_no_windows),
        cmocka_unit_test(test_a_database_server),
        cmocka_unit_test(test_a_larger_share_keeps_that_server_attached),
        cmocka_unit_test(test_any_demand_keeps_to_the_share),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
