#include "collector/lookahead/budget.h"
#include "tests/support/test.h"

#define PAUSE 1000000
#define TICK 1250000
#define SECOND UINT64_C(1000000000)

static const struct share_case {
    const char *name;
    double share;
    uint64_t pause; // What a hold really takes.
} cases[] = {
    {"full pauses", 0.1, PAUSE},
    {"a small share", 0.02, PAUSE},
    {"traces that end early", 0.02, PAUSE / 5},
    {"pauses that overrun", 0.1, PAUSE * 3 / 2},
};

// Three threads share a CPU as 6 to 3 to 1.
static void test_shares(void **state) {
    const struct share_case *row = *state;
    struct budget *budget = budget_new(row->share, PAUSE);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct purse purse = {0};
    double ran[3] = {0}, paused[3] = {0}, total = 0;
    for (uint64_t now = TICK; now < 500 * SECOND; now += TICK) {
        int draw = g_rand_int_range(random, 0, 10), tid = draw < 6 ? 0 : draw < 9 ? 1 : 2;
        budget_earn(budget, &purse, tid, TICK, now);
        ran[tid] += TICK;
        if (budget_shortfall(budget, &purse) || budget_is_in_debt(budget, tid))
            continue;
        budget_spend(budget, &purse, tid, row->pause, now);
        paused[tid] += (double)row->pause;
        total += (double)row->pause;
        assert_true(paused[tid] <= ran[tid] * row->share + (double)row->pause);
        assert_true(total <=
                    (double)now * row->share + (double)(row->pause - MIN(row->pause, PAUSE)));
    }
    for (int tid = 0; tid < 3; tid++)
        assert_true(paused[tid] > 0.75 * ran[tid] * row->share);
    budget_free(budget);
}

static void test_short_lived_threads(void **state) {
    struct budget *budget = budget_new(0.1, PAUSE);
    struct purse purse = {0};
    int traced = 0;
    for (int tid = 1; tid <= 1000; tid++) {
        budget_earn(budget, &purse, tid, 2 * PAUSE, SECOND);
        if (!budget_shortfall(budget, &purse) && !budget_is_in_debt(budget, tid)) {
            budget_spend(budget, &purse, tid, PAUSE, SECOND);
            traced++;
        }
    }
    assert_in_range(traced, 170, 200);
    budget_free(budget);
}

static void test_pauses_grow_within_the_share(void **state) {
    struct budget *budget = budget_new(0.1, 4 * PAUSE);
    struct purse purse = {0};
    uint64_t total = 0;
    assert_int_equal(budget_pause_for(budget, 1), PAUSE);
    for (uint64_t now = TICK; now < 2 * SECOND; now += TICK) {
        budget_earn(budget, &purse, 1, TICK, now);
        if (budget_shortfall(budget, &purse) || budget_is_in_debt(budget, 1))
            continue;
        uint64_t pause = budget_pause_for(budget, 1);
        budget_spend(budget, &purse, 1, pause, now);
        total += pause;
        assert_true(total <= now / 10);
    }
    assert_int_equal(budget_pause_for(budget, 1), 4 * PAUSE);
    assert_int_equal(budget_pause_for(budget, 2), PAUSE);
    budget_free(budget);
}

static void test_switches_come_off_the_earnings(void **state) {
    struct budget *budget = budget_new(0.5, PAUSE);
    struct purse purse = {0};
    budget_set_terms(budget, 0.1, 4000);
    budget_earn(budget, &purse, 1, 100000, SECOND);
    assert_in_range(purse.credit, 4999, 5000);
    budget_earn(budget, &purse, 1, 10000, SECOND); // Half is always kept.
    assert_in_range(purse.credit, 5448, 5450);
    budget_free(budget);
}

static void test_put_off(void **state) {
    struct budget *budget = budget_new(0.1, PAUSE);
    assert_true(budget_put_off(budget, 7, SECOND));
    assert_false(budget_put_off(budget, 7, SECOND));
    budget_forget_idle(budget, 2 * SECOND);
    assert_true(budget_is_in_debt(budget, 7));
    budget_forget_idle(budget, 60 * SECOND);
    assert_false(budget_is_in_debt(budget, 7));
    budget_free(budget);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_short_lived_threads),
        cmocka_unit_test(test_pauses_grow_within_the_share),
        cmocka_unit_test(test_switches_come_off_the_earnings),
        cmocka_unit_test(test_put_off),
    };
    return RUN_ROWS(test_shares, cases) + cmocka_run_group_tests(tests, NULL, NULL);
}
