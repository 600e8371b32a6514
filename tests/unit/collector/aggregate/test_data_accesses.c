#include "tests/support/test.h"

#include "collector/aggregate/aggregator.h"
#include "core/access_limits.h"

#define APP UINT64_C(0x10000000)
#define LIBRARY UINT64_C(0x70000000)
#define HEAP UINT64_C(0x100000000)
#define STACK UINT64_C(0x7ff000000000)
#define CODE_SIZE UINT64_C(0x1000)
#define DATA_SIZE UINT64_C(0x4000000)

enum { PID = 100, NOWHERE = 0x500 };

static void map(aggregator *counts, struct mapping_event mapping) {
    emit(aggregator_sink(counts), &(struct event){EVENT_MAPPING, PID, PID, .mapping = mapping});
}

static void map_binary(aggregator *counts, uint64_t start, const char *path) {
    map(counts, (struct mapping_event){start, CODE_SIZE, 0, path, true});
    map(counts, (struct mapping_event){start + CODE_SIZE, DATA_SIZE, CODE_SIZE, path});
}

static aggregator *start(void) {
    aggregator *counts = aggregator_new(&(struct aggregator_options){0});
    map_binary(counts, APP, "/app");
    map_binary(counts, LIBRARY, "/library.so");
    map(counts, (struct mapping_event){HEAP, HEAP, 0, "[heap]"});
    map(counts, (struct mapping_event){STACK, DATA_SIZE, 0, "[stack]"});
    return counts;
}

static void take(aggregator *counts, const struct data_access *accesses, size_t count) {
    struct sample_event sample = {"loads", RECORDED_LOOKAHEAD, .ip = APP, .accesses = accesses,
                                  .access_count = count};
    emit(aggregator_sink(counts), &(struct event){EVENT_SAMPLE, PID, PID, .sample = sample});
}

static GArray *rows_of(const fdotap_recording *recording, const char *path) {
    struct binary_id id = binary_id_of_name(path);
    const struct recorded_binary *binary = g_tree_lookup(recording->binaries, &id);
    assert_non_null(binary);
    return count_table_sorted(&binary->accesses);
}

static void assert_rows(const fdotap_recording *recording, const char *path,
                        const struct count_row *expected, size_t count) {
    g_autoptr(GArray) rows = rows_of(recording, path);
    assert_int_equal(rows->len, count);
    assert_memory_equal(rows->data, expected, count * sizeof *expected);
}

static void test_regions(void **state) {
    g_autoptr(aggregator) counts = start();
    const struct data_access accesses[] = {
        {APP + 1, APP + 0x2000, 30},
        {APP + 1, APP + 0x2000, 12, true},
        {APP + 2, HEAP},
        {APP + 2, HEAP + 0x100000},
        {APP + 3, STACK},
        {APP + 3, HEAP, .region = REGION_STACK},
        {APP + 4, NOWHERE},
        {APP + 5, LIBRARY + 0x3000},
        {NOWHERE, LIBRARY + 0x3000},
        {NOWHERE, HEAP},
    };
    take(counts, accesses, G_N_ELEMENTS(accesses));
    g_autoptr(fdotap_recording) recording = aggregator_take(counts, true);
    const struct count_row own[] = {
        {{1, REGION_STATIC, 0x2000}, {2, 1, 42}},
        {{2, REGION_HEAP}, {2}},
        {{3, REGION_STACK}, {2}},
        {{4, REGION_OTHER}, {1}},
        {{5, REGION_OTHER_STATIC}, {1}},
    };
    assert_rows(recording, "/app", own, G_N_ELEMENTS(own));
    assert_rows(recording, "/library.so",
                &(struct count_row){{ADDRESS_OUTSIDE, REGION_STATIC, 0x3000}, {2}}, 1);
}

static void test_a_new_mapping_counts_from_the_next_sample(void **state) {
    g_autoptr(aggregator) counts = start();
    take(counts, &(struct data_access){APP, HEAP}, 1);
    map(counts, (struct mapping_event){HEAP, CODE_SIZE, 0, "[stack]"});
    take(counts, &(struct data_access){APP, HEAP}, 1);
    g_autoptr(fdotap_recording) recording = aggregator_take(counts, true);
    const struct count_row rows[] = {{{0, REGION_HEAP}, {1}}, {{0, REGION_STACK}, {1}}};
    assert_rows(recording, "/app", rows, G_N_ELEMENTS(rows));
}

// One site walks a large table and, late and once, touches a variable far from it.
static void test_many_addresses_stay_few_rows(void **state) {
    enum { SAMPLES = 200, LENGTH = 1000, STRIDE = 24, TABLE = 0x2000, LONER = 0x3000000 };
    g_autoptr(aggregator) counts = start();
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(fdotap_recording) sum = fdotap_recording_new();
    for (int sample = 1; sample <= SAMPLES; sample++) {
        struct data_access accesses[LENGTH];
        for (size_t i = 0; i < LENGTH; i++) {
            uint64_t offset = TABLE + STRIDE * g_rand_int_range(random, 0, 1 << 20);
            accesses[i] = (struct data_access){APP, (i % 2 ? HEAP : APP) + offset};
        }
        if (sample == SAMPLES)
            accesses[0].address = APP + LONER;
        take(counts, accesses, LENGTH);
        g_autoptr(fdotap_recording) part = aggregator_take(counts, sample == SAMPLES);
        assert_ok(fdotap_recording_merge(sum, part, 1));
    }
    g_autoptr(GArray) rows = rows_of(sum, "/app");
    assert_in_range(rows->len, access_address_limit(0) / 2 + 2, access_address_limit(0) + 1);
    uint64_t total = 0, loners = 0;
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        total += row->value[ACCESS_COUNT];
        if (row->key[ACCESS_DATA] == LONER)
            loners += row->value[ACCESS_COUNT];
        else if (row->key[ACCESS_REGION] == REGION_STATIC)
            assert_int_equal((row->key[ACCESS_DATA] - TABLE) % STRIDE, 0);
    }
    assert_int_equal(total, SAMPLES * LENGTH);
    assert_int_equal(loners, 1);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_regions),
        cmocka_unit_test(test_a_new_mapping_counts_from_the_next_sample),
        cmocka_unit_test(test_many_addresses_stay_few_rows),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
