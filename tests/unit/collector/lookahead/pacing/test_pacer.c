// The pacer, its budget and its panel, on simulated threads and a simulated clock.
#include "collector/lookahead/pacing/listening.h"
#include "collector/lookahead/pacing/pacer.h"
#include "tests/support/test.h"

#include <math.h>

#define US UINT64_C(1000)
#define MS UINT64_C(1000000)
#define SECOND UINT64_C(1000000000)

enum {
    MOST_THREADS = 2000,
    PARTS = 5,
    START_COST = 100000,
    LOOK_COST = 20000,
    CENSUS_COST = 10000
};

// A thread works for `work` in each `period`, from `offset` on.
static const struct shape {
    const char *name;
    size_t threads;
    uint64_t work, period, duration;
    double kernel_part;     // Of each burst of work, at its end.
    double dear_cost;       // Of a branch in the first part of a burst; elsewhere it is 50 ns.
    double most_armed_part; // Of the threads' turns, those with a timer on them; 0 for any.
    double most_wakeups;    // For each trace; 0 for any.
    double usage_noise;     // The part by which a census misjudges a thread's usage.
    double least_useful;    // The part of the cost that must go into branches; 0 for the usual.
} shapes[] = {
    {"a thread that never sleeps", 1, SECOND, SECOND, 200 * SECOND},
    {"a busy server", 1, 40 * US, 50 * US, 400 * SECOND, .most_armed_part = 0.05},
    {"four workers that share a CPU", 4, 100 * US, 400 * US, 900 * SECOND, 0.3,
     .most_armed_part = 0.08, .most_wakeups = 4},
    {"a server that is mostly in the kernel", 1, 40 * US, 50 * US, 900 * SECOND, 0.8},
    {"bursts with long sleeps between", 1, 7 * MS, 100 * MS, 3000 * SECOND},
    {"a phase that is dear to trace", 1, 20 * SECOND, 20 * SECOND, 900 * SECOND, 0, 1000},
    {"many busy threads", 64, SECOND, SECOND, 10 * SECOND},
    {"a pool of lightly used threads", 100, 100 * US, 37 * MS, 3000 * SECOND, .most_wakeups = 6,
     .usage_noise = 0.3, .least_useful = 0.65},
    {"two thousand threads that mostly sleep", 2000, 300 * US, 750 * MS, 600 * SECOND},
};

struct simulated_chain {
    bool is_open;
    struct assignment task;
    uint64_t armed_at; // In the thread's CPU time.
    uint64_t ends_at;  // On the clock.
    unsigned moments_used;
    bool has_landed;
};

struct simulation {
    struct pacer_world world;
    const struct shape *shape;
    struct budget budget;
    uint64_t now;
    struct simulated_chain chains[MOST_THREADS]; // One for each thread.
    size_t open_chains, most_open_chains;
    double weights[PARTS], cost, armed_time, branches, traces, wakeups;
};

static uint64_t offset_of(const struct shape *shape, size_t thread) {
    return shape->period * thread / shape->threads;
}

static uint64_t cpu_time_at(const struct shape *shape, size_t thread, uint64_t time) {
    time += offset_of(shape, thread);
    return time / shape->period * shape->work + MIN(time % shape->period, shape->work);
}

static uint64_t time_at(const struct shape *shape, size_t thread, uint64_t cpu_time) {
    return cpu_time / shape->work * shape->period + cpu_time % shape->work -
           offset_of(shape, thread);
}

// From 0 to 1 through the user code of a burst, and more in the kernel.
static double place_at(const struct shape *shape, uint64_t cpu_time) {
    return (double)(cpu_time % shape->work) / (double)shape->work / (1 - shape->kernel_part);
}

static void spend(struct simulation *run, uint64_t cost) {
    run->cost += (double)cost;
    budget_add_overhead(&run->budget, cost);
}

static bool read_clock(struct pacer_world *world, pid_t pid, pid_t tid, struct schedstat *ret) {
    struct simulation *run = (struct simulation *)world;
    const struct shape *shape = run->shape;
    spend(run, LOOK_COST);
    *ret = (struct schedstat){.cpu_time = cpu_time_at(shape, tid - 1, run->now),
                              .turns = shape->work < shape->period ? run->now / shape->period : 0};
    return true;
}

static int start(struct pacer_world *world, const struct assignment *task) {
    struct simulation *run = (struct simulation *)world;
    int number = task->tid - 1;
    struct simulated_chain *chain = &run->chains[number];
    assert_false(chain->is_open);
    spend(run, START_COST);
    *chain = (struct simulated_chain){true, *task, cpu_time_at(run->shape, number, run->now)};
    uint64_t moment = chain->armed_at;
    while (!chain->has_landed && chain->moments_used < task->moments) {
        moment += task->delay + 1;
        chain->moments_used++;
        chain->has_landed = place_at(run->shape, moment) < 1;
    }
    chain->ends_at = time_at(run->shape, number, moment);
    run->open_chains++;
    run->most_open_chains = MAX(run->most_open_chains, run->open_chains);
    return number;
}

static uint64_t time_to_start(struct pacer_world *world, int number) {
    struct simulation *run = (struct simulation *)world;
    spend(run, LOOK_COST);
    return cpu_time_at(run->shape, number, run->chains[number].ends_at) + 1 -
           cpu_time_at(run->shape, number, run->now);
}

static bool withdraw(struct pacer_world *world, int number) {
    struct simulation *run = (struct simulation *)world;
    struct simulated_chain *chain = &run->chains[number];
    assert_true(chain->is_open);
    chain->is_open = false;
    run->open_chains--;
    run->armed_time += (double)(cpu_time_at(run->shape, number, run->now) - chain->armed_at);
    return true;
}

static void book(struct pacer_world *world, uint64_t cpu_time, uint64_t cost) {
}

static void finish_chain(struct simulation *run, pacer *pace, int number) {
    const struct simulated_chain *chain = &run->chains[number];
    withdraw(&run->world, number);
    struct outcome outcome = {.kind = OUTCOME_IN_KERNEL, .left = chain->task, .has_begun = true};
    outcome.left.moments -= chain->moments_used;
    if (chain->has_landed) {
        int part = (int)(PARTS * place_at(run->shape, cpu_time_at(run->shape, number, run->now)));
        double cost_per_branch = part == 0 && run->shape->dear_cost ? run->shape->dear_cost : 50;
        outcome.kind = OUTCOME_TRACED;
        outcome.cost = MIN((double)chain->task.work / 8 * cost_per_branch, chain->task.most_cost);
        outcome.branches = (uint64_t)((double)outcome.cost / cost_per_branch);
        outcome.work = 8 * outcome.branches;
        run->weights[part] += (double)chain->task.stands_for;
        run->cost += (double)outcome.cost;
        run->traces++;
        run->branches += (double)outcome.branches;
    }
    pacer_take_outcome(pace, &outcome, run->now);
}

static void take_census(struct simulation *run, pacer *pace, panel *chosen, GRand *random) {
    g_autoptr(candidate_array) threads = candidate_array_new();
    double usage = (double)run->shape->work / (double)run->shape->period;
    for (size_t i = 0; i < run->shape->threads; i++) {
        double noise = run->shape->usage_noise * g_rand_double_range(random, -1, 1);
        candidate_array_append(threads, (struct candidate){1, (pid_t)i + 1, usage * (1 + noise)});
    }
    spend(run, run->shape->threads * CENSUS_COST);
    panel_choose(chosen, threads, run->budget.earned);
    pacer_set_panel(pace, threads, run->now);
}

static void simulate(struct simulation *run, uint32_t seed) {
    static const struct lookahead_settings settings = {
        .share = 0.02, .max_pause = MS, .longest_cost = 12 * MS, .depth = 65536};
    run->world = (struct pacer_world){read_clock, start, time_to_start, withdraw, book};
    budget_init(&run->budget, &settings);
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(pacer) pace = pacer_new(&run->world, &run->budget, random);
    g_autoptr(panel) chosen = panel_new(random);
    for (uint64_t next_census = run->now = 1; run->now < run->shape->duration;) {
        if (run->now >= next_census) {
            take_census(run, pace, chosen, random);
            next_census = run->now + CLAMP(run->shape->threads * 20 * MS, SECOND, 20 * SECOND);
        }
        run->wakeups++;
        uint64_t next = pacer_advance(pace, run->now);
        next = MIN(next, next_census);
        int ending = -1;
        for (size_t i = 0; i < run->shape->threads; i++) {
            if (run->chains[i].is_open && run->chains[i].ends_at <= next) {
                next = run->chains[i].ends_at;
                ending = (int)i;
            }
        }
        run->now = MAX(next, run->now);
        if (ending >= 0)
            finish_chain(run, pace, ending);
    }
}

static void assert_near(const char *what, double value, double wanted, double tolerance) {
    if (fabs(value - wanted) > tolerance)
        fail_msg("%s is %g, and should be %g within %g", what, value, wanted, tolerance);
}

static void test_shape(void **state) {
    const struct shape *shape = *state;
    g_autofree struct simulation *run = g_new0(struct simulation, 1);
    run->shape = shape;
    simulate(run, 1);
    double cpu_time = (double)(shape->threads * cpu_time_at(shape, 0, shape->duration));
    double user_time = cpu_time * (1 - shape->kernel_part);
    for (size_t part = 0; part < PARTS; part++)
        assert_near("a part's share of user time", run->weights[part] / user_time, 0.2, 0.04);
    assert_near("the cost", run->cost / cpu_time, 0.0185, 0.0015);
    // Most of the budget must go into branches, however many threads there are.
    assert_true(shape->dear_cost || run->branches * 50 > (shape->least_useful ?: 0.7) * run->cost);
    assert_in_range(run->most_open_chains, 1, 64);
    assert_true(!shape->most_armed_part || run->armed_time < shape->most_armed_part * cpu_time);
    if (shape->most_wakeups)
        assert_near("the wake-ups for a trace", run->wakeups / run->traces, 0, shape->most_wakeups);
}

// A pool must neither spend its budget at the start, nor fall silent to pay for that.
static void test_a_short_recording_of_a_pool(void **state) {
    enum { SEEDS = 20 };
    const struct shape *shape = *state;
    double cost = 0, branches = 0;
    for (uint32_t seed = 0; seed < SEEDS; seed++) {
        g_autofree struct simulation *run = g_new0(struct simulation, 1);
        run->shape = shape;
        simulate(run, seed);
        cost += run->cost;
        branches += run->branches;
    }
    double cpu_time = (double)(SEEDS * shape->threads * cpu_time_at(shape, 0, shape->duration));
    assert_near("the cost", cost / cpu_time, 0.0195, 0.002);
    assert_near("the part spent on branches", branches * 50 / cpu_time, 0.0165, 0.002);
}

static const struct shape pools[] = {
    {"4 threads", 4, 300 * US, 2 * MS, 30 * SECOND, .usage_noise = 0.3},
    {"30 threads", 30, 300 * US, 15 * MS, 30 * SECOND, .usage_noise = 0.3},
    {"100 threads", 100, 300 * US, 50 * MS, 30 * SECOND, .usage_noise = 0.3},
    {"2,000 threads", 2000, 300 * US, 1000 * MS, 30 * SECOND, .usage_noise = 0.3},
    {"64 busy threads", 64, SECOND, SECOND, SECOND},
};

struct nursery {
    struct pacer_world world;
    struct assignment last;
};

static int note_start(struct pacer_world *world, const struct assignment *task) {
    ((struct nursery *)world)->last = *task;
    return 0;
}

static void test_what_an_exit_cuts_off_goes_to_a_newborn(void **state) {
    static const struct lookahead_settings settings = {
        .share = 0.02, .max_pause = MS, .longest_cost = MS, .depth = 65536};
    struct nursery nursery = {.world = {.start = note_start, .book = book}};
    struct budget budget;
    budget_init(&budget, &settings);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(pacer) pace = pacer_new(&nursery.world, &budget, random);
    pid_t tid = 0;
    while (!nursery.last.tid) {
        assert_in_range(++tid, 1, 100);
        pacer_add_newborn(pace, tid, tid, 1, 1);
    }
    struct outcome cut = {OUTCOME_EXITED, nursery.last, .has_begun = true, .cost = 100 * MS};
    cut.left.moments = 0;
    cut.left.work = 77;
    cut.left.stands_for = 5 * MS;
    pacer_take_outcome(pace, &cut, 2);

    pacer_add_newborn(pace, 1000, 1000, 1, 3);
    assert_int_equal(nursery.last.tid, 1000);
    assert_true(nursery.last.is_remainder);
    assert_int_equal(nursery.last.work, 77);
    assert_int_equal(nursery.last.stands_for, 5 * MS);
    pacer_add_newborn(pace, 1001, 1001, 1, 4);
    assert_int_equal(nursery.last.tid, 1000);
}

static bool read_idle_clock(struct pacer_world *world, pid_t pid, pid_t tid,
                            struct schedstat *ret) {
    ((struct nursery *)world)->last.pid = pid;
    *ret = (struct schedstat){0};
    return true;
}

static void test_a_thread_that_was_passed_over_can_be_recalled(void **state) {
    static const struct lookahead_settings settings = {
        .share = 0.5, .max_pause = MS, .longest_cost = MS, .depth = 65536};
    struct nursery nursery = {.world = {.read_clock = read_idle_clock, .start = note_start}};
    struct budget budget;
    budget_init(&budget, &settings);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(pacer) pace = pacer_new(&nursery.world, &budget, random);
    pacer_recall(pace, 7, 7, 1, 1);
    pacer_advance(pace, 1);
    assert_int_equal(nursery.last.tid, 7);

    pacer_take_outcome(pace, &(struct outcome){OUTCOME_PASSED_OVER, nursery.last}, 2);
    nursery.last = (struct assignment){0};
    pacer_advance(pace, 3);
    assert_int_equal(nursery.last.pid, 0);
    pacer_recall(pace, 7, 7, 1, 4);
    pacer_advance(pace, 4);
    assert_int_equal(nursery.last.tid, 7);
}

static void test_the_panel_stands_for_every_thread(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(candidate_array) threads = candidate_array_new();
    for (pid_t tid = 1; tid <= 10000; tid++)
        candidate_array_append(threads, (struct candidate){1, tid, tid == 5000 ? 0.9 : 0});
    g_autoptr(panel) chosen = panel_new(random);
    panel_choose(chosen, threads, 0);
    double represented = 0;
    bool has_busy = false;
    for (size_t i = 0; i < threads->count; i++) {
        represented += 1 / threads->items[i].chance;
        has_busy |= threads->items[i].tid == 5000 && threads->items[i].chance == 1;
    }
    assert_true(has_busy);
    assert_in_range(threads->count, 32, 34);
    assert_near("the number of threads", represented, 10000, 320);
}

// The members among 200 threads, of which the first has `usage`. The others have about 1%.
static candidate_array *choose(panel *chosen, GRand *random, double usage, double earned) {
    candidate_array *threads = candidate_array_new();
    candidate_array_append(threads, (struct candidate){1, 1, usage});
    for (pid_t tid = 2; tid <= 200; tid++)
        candidate_array_append(
            threads, (struct candidate){1, tid, g_rand_double_range(random, 0.008, 0.012)});
    panel_choose(chosen, threads, earned);
    return threads;
}

static bool have_same_draws(const candidate_array *a, const candidate_array *b) {
    bool is_same = a->count == b->count;
    for (size_t i = 0; is_same && i < a->count; i++)
        is_same = a->items[i].tid == b->items[i].tid && a->items[i].chance == b->items[i].chance;
    return is_same;
}

static void test_the_panel_changes_only_with_usage_or_earnings(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(panel) chosen = panel_new(random);
    g_autoptr(candidate_array) first = choose(chosen, random, 0.01, 0);
    g_autoptr(candidate_array) soon = choose(chosen, random, 0.01, 10e6);
    assert_true(have_same_draws(first, soon));
    g_autoptr(candidate_array) later = choose(chosen, random, 0.01, 1e9);
    assert_false(have_same_draws(first, later));
    g_autoptr(candidate_array) woken = choose(chosen, random, 0.5, 1e9);
    assert_true(woken->items[0].tid == 1 && woken->items[0].chance == 1);
}

static void test_a_thread_whose_usage_wanders_weighs_one_on_average(void **state) {
    enum { ROUNDS = 4000 };
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(panel) chosen = panel_new(random);
    double weight = 0;
    for (int round = 0; round < ROUNDS; round++) {
        double usage = g_rand_double_range(random, 0, 0.04);
        g_autoptr(candidate_array) members = choose(chosen, random, usage, round * 30e6);
        weight += members->items[0].tid == 1 ? 1 / members->items[0].chance : 0;
    }
    assert_near("its mean weight", weight / ROUNDS, 1, 0.1);
}

static double part_listened(struct listening *ears, uint64_t *now) {
    uint64_t start = *now, heard = 0;
    while (*now < start + 60 * SECOND) {
        uint64_t next = listening_advance(ears, *now);
        next = MIN(next, *now + SECOND);
        heard += listening_covers(ears, *now) ? next - *now : 0;
        *now = next;
    }
    return (double)heard / (double)(*now - start);
}

static void test_births_are_heard_as_often_as_their_weight_says(void **state) {
    g_random_set_seed(1);
    struct listening ears = LISTENING_ALWAYS;
    uint64_t now = 1;
    listening_adjust(&ears, 50, 0, now);
    assert_near("a few births", part_listened(&ears, &now), 1, 0);
    listening_adjust(&ears, 4000, 20e6, now);
    assert_near("the chance", ears.chance, 0.1, 0.01);
    assert_near("a storm", part_listened(&ears, &now), ears.chance, 0.005);
    for (int census = 0; census < 20; census++)
        listening_adjust(&ears, 0, 20e6, now);
    assert_near("afterwards", part_listened(&ears, &now), 1, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_what_an_exit_cuts_off_goes_to_a_newborn),
        cmocka_unit_test(test_a_thread_that_was_passed_over_can_be_recalled),
        cmocka_unit_test(test_births_are_heard_as_often_as_their_weight_says),
        cmocka_unit_test(test_the_panel_stands_for_every_thread),
        cmocka_unit_test(test_the_panel_changes_only_with_usage_or_earnings),
        cmocka_unit_test(test_a_thread_whose_usage_wanders_weighs_one_on_average),
    };
    return RUN_ROWS(test_shape, shapes) + RUN_ROWS(test_a_short_recording_of_a_pool, pools) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
