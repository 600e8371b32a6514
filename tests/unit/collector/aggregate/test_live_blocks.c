// Scripted heaps, from events through the aggregator to the verdict that Clang would reach.
#include "tests/support/test.h"

#include "collector/aggregate/aggregator.h"
#include "writer/indexed/heap_estimate.h"

#define SECOND UINT64_C(1000000000)
#define MIB (UINT64_C(1) << 20)
#define HEAP (UINT64_C(1) << 40)

enum { PARENT = 100, CHILD = 101, CODE = 0x400000, ELSEWHERE = 0x1000 };
enum { TRACE_LENGTH = 100, WEIGHT = 1000 };

static struct {
    aggregator *counts;
    uint64_t now;
    fdotap_recording *recording;
} run;

static void send(uint32_t pid, struct event event) {
    event.pid = event.tid = pid;
    event.time = run.now;
    emit(aggregator_sink(run.counts), &event);
}

static int start(void **state) {
    run.counts = aggregator_new(&(struct aggregator_options){0});
    run.now = SECOND;
    send(PARENT, (struct event){EVENT_NAME, .name = {"app", true}});
    send(PARENT, (struct event){EVENT_MAPPING, .mapping = {CODE, 0x1000, 0, "/app", true}});
    return 0;
}

static int finish(void **state) {
    g_clear_pointer(&run.recording, fdotap_recording_free);
    g_clear_pointer(&run.counts, aggregator_free);
    return 0;
}

static void allocate(uint64_t site, uint64_t address, uint64_t size, uint64_t interval) {
    uint64_t stack[] = {ELSEWHERE, CODE + site};
    send(PARENT,
         (struct event){EVENT_ALLOCATION, .allocation = {address, size, interval, stack, 2}});
}

static void release(uint32_t pid, uint64_t address) {
    send(pid, (struct event){EVENT_FREE, .allocation = {address}});
}

static void trace(uint32_t pid, uint64_t address, uint64_t weight) {
    struct data_access accesses[TRACE_LENGTH];
    for (size_t i = 0; i < TRACE_LENGTH; i++)
        accesses[i] = (struct data_access){CODE, address};
    send(pid,
         (struct event){EVENT_SAMPLE,
                        .sample = {"trace", RECORDED_LOOKAHEAD, .ip = CODE, .accesses = accesses,
                                   .access_count = TRACE_LENGTH, .access_weight = weight}});
}

// One trace a second.
static void touch_for(uint32_t pid, uint64_t address, int seconds) {
    for (int i = 0; i < seconds; i++) {
        run.now += SECOND;
        trace(pid, address, WEIGHT);
    }
}

static void fork_child(void) {
    send(CHILD, (struct event){EVENT_FORK, .fork = {PARENT, PARENT}});
}

static const struct heap_figures *figures_at(uint64_t site) {
    if (!run.recording)
        run.recording = aggregator_take(run.counts, true);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(run.recording);
    assert_int_equal(binaries->len, 1);
    const struct recorded_binary *binary = binaries->pdata[0];
    g_autoptr(GPtrArray) contexts = heap_contexts_sorted(&binary->heap);
    for (size_t i = 0; i < contexts->len; i++) {
        const struct heap_context *context = contexts->pdata[i];
        if (context->depth == 1 && context->stack[0] == site)
            return &context->figures;
    }
    fail_msg("no context at %d", (int)site);
    return NULL;
}

static enum memprof_class class_of(const struct heap_figures *figures) {
    struct memprof_block block = heap_estimate(figures);
    return memprof_classify(&block, &MEMPROF_CLANG_THRESHOLDS);
}

static void test_an_access_counts_for_the_block_of_its_time(void **state) {
    allocate(1, HEAP, 64, 1);
    touch_for(PARENT, HEAP + 63, 2);
    touch_for(PARENT, HEAP + 64, 1);
    touch_for(PARENT, HEAP - 1, 1);
    release(PARENT, HEAP);
    touch_for(PARENT, HEAP, 1);
    allocate(2, HEAP, 64, 1);
    touch_for(PARENT, HEAP, 3);
    assert_int_equal(figures_at(1)->of[HEAP_ACCESSES], 2 * TRACE_LENGTH * WEIGHT);
    assert_int_equal(figures_at(1)->of[HEAP_SIGHTINGS], 2);
    assert_int_equal(figures_at(1)->of[HEAP_LIFETIME_US], 4000000);
    assert_int_equal(figures_at(2)->of[HEAP_SIGHTINGS], 3);
    assert_int_equal(figures_at(2)->of[HEAP_LIFETIME_US], 3000000);
}

static void test_a_small_block_stands_for_many(void **state) {
    allocate(1, HEAP, 64, 64000);
    struct memprof_block block = heap_estimate(figures_at(1));
    assert_in_range(block.field[MEMPROF_ALLOC_COUNT], 1000, 1001);
    assert_int_equal(block.field[MEMPROF_TOTAL_SIZE], 64032);
}

static void test_cold_takes_evidence(void **state) {
    allocate(1, HEAP, MIB, 1);
    allocate(2, 2 * HEAP, 1024, 1);
    allocate(3, 3 * HEAP, MIB, 1);
    allocate(4, 4 * HEAP, 64, 1);
    allocate(5, 5 * HEAP, MIB, 100 * MIB);
    touch_for(PARENT, 3 * HEAP, 250);
    touch_for(PARENT, 4 * HEAP, 250);
    assert_int_equal(class_of(figures_at(1)), MEMPROF_COLD);
    assert_int_equal(class_of(figures_at(2)), MEMPROF_WARM); // Untouched, but too small to tell.
    assert_int_equal(class_of(figures_at(3)), MEMPROF_WARM); // 0.048 was seen, but it may be more.
    assert_int_equal(class_of(figures_at(4)), MEMPROF_WARM); // 781 was seen.
    assert_int_equal(class_of(figures_at(5)), MEMPROF_WARM); // One block of a hundred.

    struct heap_figures pooled = {0};
    for (int merged = 0; merged < 30; merged++)
        heap_figures_merge(&pooled, figures_at(2), 1);
    assert_int_equal(class_of(&pooled), MEMPROF_COLD);
}

static void test_cold_allows_for_a_fast_program(void **state) {
    allocate(1, HEAP, 4 * MIB, 1);
    allocate(2, 2 * HEAP, 8 * MIB, 1);
    touch_for(PARENT, HEAP, 250);
    touch_for(PARENT, 2 * HEAP, 250);
    assert_int_equal(class_of(figures_at(1)), MEMPROF_WARM); // A quarter of the threshold was seen.
    assert_int_equal(class_of(figures_at(2)), MEMPROF_COLD);
}

static void test_hot_takes_evidence_too(void **state) {
    allocate(1, HEAP, 64, 1);
    allocate(2, 2 * HEAP, 64, 1);
    touch_for(PARENT, HEAP, 1);
    assert_int_equal(class_of(figures_at(1)), MEMPROF_HOT);
    assert_int_equal(class_of(figures_at(2)), MEMPROF_WARM);
}

static void test_samples_without_a_weight_prove_nothing(void **state) {
    allocate(1, HEAP, 1024 * MIB, 1);
    run.now += 1000 * SECOND;
    trace(PARENT, ELSEWHERE, 0);
    assert_int_equal(class_of(figures_at(1)), MEMPROF_WARM);
}

// As with a growing vector. LLVM takes the mean over blocks, which the short-lived ones rule.
static void test_short_lived_blocks_spoil_a_context(void **state) {
    allocate(1, HEAP, MIB, 1);
    trace(PARENT, ELSEWHERE, WEIGHT);
    release(PARENT, HEAP);
    allocate(1, HEAP, 2 * MIB, 1);
    touch_for(PARENT, ELSEWHERE, 500);
    assert_int_equal(class_of(figures_at(1)), MEMPROF_WARM);
}

static void test_a_child_warms_the_blocks_that_it_inherits(void **state) {
    allocate(1, HEAP, 64, 1);
    fork_child();
    run.now++;
    allocate(2, 2 * HEAP, 64, 1);
    release(CHILD, HEAP); // The parent still has it.
    send(PARENT, (struct event){EVENT_EXIT});
    touch_for(CHILD, HEAP, 2);
    touch_for(CHILD, 2 * HEAP, 1);
    release(CHILD, HEAP);
    touch_for(CHILD, HEAP, 1);
    assert_int_equal(figures_at(1)->of[HEAP_SIGHTINGS], 2);
    assert_int_equal(figures_at(1)->of[HEAP_LIFETIME_US], 3000000);
    assert_int_equal(figures_at(2)->of[HEAP_SIGHTINGS], 0);
}

static void test_an_exec_leaves_the_inherited_blocks(void **state) {
    allocate(1, HEAP, 64, 1);
    fork_child();
    send(CHILD, (struct event){EVENT_NAME, .name = {"other", true}});
    touch_for(CHILD, HEAP, 1);
    assert_int_equal(figures_at(1)->of[HEAP_SIGHTINGS], 0);
}

static const struct ending {
    const char *name;
    uint32_t pid;
    struct event event;
} endings[] = {
    {"exec", PARENT, {EVENT_NAME, .name = {"other", true}}},
    {"exit", PARENT, {EVENT_EXIT}},
    {"lost free", 0, {EVENT_FREE}},
    {"overlap", PARENT, {EVENT_ALLOCATION, .allocation = {HEAP - 8, 9, 1}}},
};

static void test_ending(void **state) {
    const struct ending *row = *state;
    start(NULL);
    allocate(1, HEAP, 64, 1);
    run.now += SECOND;
    send(row->pid, row->event);
    touch_for(CHILD, ELSEWHERE, 5);
    assert_int_equal(figures_at(1)->of[HEAP_LIFETIME_US], 1000000);
    finish(NULL);
}

// Contexts just above the threshold, all of whose accesses come in bursts as long as a trace.
static void test_bursts_rarely_pass_for_cold(void **state) {
    enum { CONTEXTS = 1000, SECONDS = 200, MEAN_SIGHTINGS = 3 };
    uint64_t size = MEAN_SIGHTINGS * TRACE_LENGTH * WEIGHT / (SECONDS * 0.051);
    g_autoptr(GRand) random = g_rand_new_with_seed(3);
    for (uint64_t site = 1; site <= CONTEXTS; site++)
        allocate(site, site * HEAP, size, 1);
    for (int i = 0; i < CONTEXTS * MEAN_SIGHTINGS; i++)
        trace(PARENT, g_rand_int_range(random, 1, CONTEXTS + 1) * HEAP, WEIGHT);
    run.now += SECONDS * SECOND;
    trace(PARENT, ELSEWHERE, WEIGHT);
    size_t unseen = 0, cold = 0;
    for (uint64_t site = 1; site <= CONTEXTS; site++) {
        const struct heap_figures *figures = figures_at(site);
        unseen += !figures->of[HEAP_SIGHTINGS];
        cold += class_of(figures) == MEMPROF_COLD;
    }
    assert_true(unseen > CONTEXTS / 50);
    assert_true(cold <= CONTEXTS / 100);
}

static void snapshot(uint64_t image) {
    send(PARENT, (struct event){EVENT_SNAPSHOT, .snapshot = {.image = image, .program = "/app"}});
    send(PARENT, (struct event){EVENT_MAPPING, .mapping = {CODE, 0x1000, 0, "/app", true}});
}

static void test_blocks_outlive_a_snapshot_of_the_same_program(void **state) {
    allocate(1, HEAP, 64, 1);
    for (int i = 0; i < 3; i++) {
        touch_for(PARENT, ELSEWHERE, 1);
        snapshot(7);
    }
    touch_for(PARENT, ELSEWHERE, 1);
    snapshot(8);
    touch_for(PARENT, ELSEWHERE, 5);
    assert_int_equal(figures_at(1)->of[HEAP_LIFETIME_US], 4000000);
}

static void test_a_preview_ends_no_block(void **state) {
    allocate(1, HEAP, 64, 1);
    fork_child();
    send(PARENT, (struct event){EVENT_EXIT});
    touch_for(CHILD, HEAP, 2);
    run.recording = aggregator_preview_heap(run.counts);
    assert_int_equal(figures_at(1)->of[HEAP_LIFETIME_US], 2000000);
    g_clear_pointer(&run.recording, fdotap_recording_free);
    fdotap_recording_free(aggregator_take(run.counts, false));
    touch_for(CHILD, HEAP, 3);
    assert_int_equal(figures_at(1)->of[HEAP_SAMPLES], 1);
    assert_int_equal(figures_at(1)->of[HEAP_LIFETIME_US], 5000000);
}

#define SCRIPT(test) cmocka_unit_test_setup_teardown(test, start, finish)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRIPT(test_an_access_counts_for_the_block_of_its_time),
        SCRIPT(test_a_small_block_stands_for_many),
        SCRIPT(test_cold_takes_evidence),
        SCRIPT(test_cold_allows_for_a_fast_program),
        SCRIPT(test_hot_takes_evidence_too),
        SCRIPT(test_samples_without_a_weight_prove_nothing),
        SCRIPT(test_short_lived_blocks_spoil_a_context),
        SCRIPT(test_a_child_warms_the_blocks_that_it_inherits),
        SCRIPT(test_an_exec_leaves_the_inherited_blocks),
        SCRIPT(test_bursts_rarely_pass_for_cold),
        SCRIPT(test_blocks_outlive_a_snapshot_of_the_same_program),
        SCRIPT(test_a_preview_ends_no_block),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_ROWS(test_ending, endings);
}
