#include "tests/support/test.h"

#include "core/count_table.h"

static void test_agrees_with_a_hash_table(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autoptr(GHashTable) model = g_hash_table_new(NULL, NULL);
    struct count_table table = {0};
    for (int round = 0; round < 1000; round++) {
        struct count_row rows[100];
        int count = g_rand_int_range(random, 0, 100);
        for (int i = 0; i < count; i++) {
            size_t key = g_rand_int_range(random, 0, 1 << 15), add = g_rand_int_range(random, 1, 9);
            rows[i] = (struct count_row){{key >> 10, key >> 5 & 31, key & 31}, {add, 0, 2 * add}};
            size_t sum = GPOINTER_TO_SIZE(g_hash_table_lookup(model, GSIZE_TO_POINTER(key)));
            g_hash_table_insert(model, GSIZE_TO_POINTER(key), GSIZE_TO_POINTER(sum + add));
        }
        count_table_add(&table, rows, count);
    }
    g_autoptr(GArray) rows = count_table_sorted(&table);
    assert_int_equal(rows->len, g_hash_table_size(model));
    for (size_t i = 0, least = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        size_t key = row->key[0] << 10 | row->key[1] << 5 | row->key[2];
        assert_true(key >= least);
        least = key + 1;
        assert_int_equal(row->value[0], g_hash_table_lookup(model, GSIZE_TO_POINTER(key)));
        assert_int_equal(row->value[2], 2 * row->value[0]);
    }
    count_table_deinit(&table);
}

static void test_weights_saturate(void **state) {
    struct count_table from = {0}, into = {0};
    count_table_add(&from, &(struct count_row){{0}, {UINT64_C(1) << 62, 3}}, 1);
    count_table_merge(&into, &from, 5);
    count_table_merge(&into, &from, 1);
    g_autoptr(GArray) rows = count_table_rows(&into);
    assert_int_equal(g_array_index(rows, struct count_row, 0).value[0], UINT64_MAX);
    assert_int_equal(g_array_index(rows, struct count_row, 0).value[1], 18);
    count_table_deinit(&from);
    count_table_deinit(&into);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_agrees_with_a_hash_table),
        cmocka_unit_test(test_weights_saturate),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
