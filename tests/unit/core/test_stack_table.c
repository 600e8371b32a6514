#include "core/stack_contexts.h"
#include "tests/support/test.h"

static struct stack_table random_table(uint32_t seed, uint64_t unit, size_t stacks) {
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct stack_table table = {.unit = unit};
    for (size_t i = 0; i < stacks; i++) {
        uint32_t frame = STACK_ROOT;
        for (int depth = g_rand_int_range(random, 1, 12); depth; depth--) {
            uint8_t other = g_rand_int_range(random, 0, 12);
            struct binary_id id = binary_id_make(BINARY_ID_BUILD, &other, 1);
            uint32_t binary = other > 3
                                  ? STACK_OWN_BINARY
                                  : stack_table_other_binary(&table, &id, seed % 2 ? "a" : "b");
            frame = stack_table_enter(&table, frame, stack_word(binary, g_rand_int(random) % 3));
        }
        struct count_row row = {.key = {stack_word(frame, g_rand_int(random) % 4), i % 3, i % 2},
                                .value = {g_rand_int_range(random, 1, 9)}};
        count_table_add(&table.rows, &row, 1);
    }
    return table;
}

static GString *encode(const struct stack_table *table) {
    GString *bytes = g_string_new(NULL);
    stack_table_encode(table, COUNT_KEY_WORDS, bytes);
    return bytes;
}

static void test_any_order_of_merging_gives_the_same_bytes(void **state) {
    struct stack_table parts[] = {random_table(1, 6, 300), random_table(2, 10, 300),
                                  random_table(3, 15, 300)};
    struct stack_table forward = {0}, backward = {0}, inner = {0};
    uint64_t cycles = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(parts); i++) {
        stack_table_merge(&forward, &parts[i], 2);
        cycles += 2 * parts[i].unit * count_table_total(&parts[i].rows);
    }
    stack_table_merge(&inner, &parts[2], 1);
    stack_table_merge(&inner, &parts[1], 1);
    stack_table_merge(&backward, &inner, 2);
    stack_table_merge(&backward, &parts[0], 2);
    g_autoptr(GString) one = encode(&forward), other = encode(&backward);
    assert_true(g_string_equal(one, other));
    assert_int_equal(forward.unit * count_table_total(&forward.rows), cycles);
    struct stack_table *all[] = {&forward, &backward, &inner, parts, parts + 1, parts + 2};
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++)
        stack_table_deinit(all[i]);
}

static void test_a_section_reads_back_and_no_part_of_it_does(void **state) {
    struct stack_table table = random_table(4, 7, 30);
    g_autoptr(GString) bytes = encode(&table);
    for (size_t size = 0; size <= bytes->len; size++) {
        stack_table_deinit(&table);
        struct cursor c = cursor_over(bytes->str, size);
        stack_table_decode(&table, COUNT_KEY_WORDS, &c);
        assert_int_equal(c.failed, size < bytes->len);
    }
    g_autoptr(GString) again = encode(&table);
    assert_true(g_string_equal(bytes, again));
    stack_table_deinit(&table);
}

static void test_pruning_keeps_hot_stacks_whole_and_shortens_cold_ones(void **state) {
    struct stack_table table = random_table(5, 1, 5000);
    uint64_t cold = count_table_total(&table.rows);
    uint32_t hot = STACK_ROOT;
    for (uint64_t site = 100; site < 130; site++)
        hot = stack_table_enter(&table, hot, site);
    count_table_add(&table.rows, &(struct count_row){{stack_word(hot, 9)}, {1000000}}, 1);
    stack_table_prune(&table, 2000);
    assert_in_range(stack_table_size(&table), 1000, 2000);
    assert_int_equal(count_table_total(&table.rows), cold + 1000000);
    hot = STACK_ROOT;
    for (uint64_t site = 100; site < 130; site++)
        assert_true(hot = stack_table_find(&table, hot, site));
    stack_table_deinit(&table);
}

static const struct recursion {
    const char *name, *calls, *context;
} recursions[] = {
    {"none", "abc", "abc"},          {"direct", "mrrrr", "mr"},
    {"mutual", "mababab", "mab"},    {"mutual and odd", "mababa", "maba"},
    {"nested", "mabbabbbc", "mabc"}, {"not at once", "mabca", "mabca"},
};

static void test_a_run_that_repeats_is_kept_once(void **state) {
    const struct recursion *row = *state;
    struct stack_table table = {0};
    uint32_t context = STACK_ROOT;
    for (const char *call = row->calls; *call; call++)
        context = stack_contexts_enter(&table, context, *call);
    g_autoptr(GString) sites = g_string_new(NULL);
    for (; context; context = stack_table_frame(&table, context)->caller)
        g_string_prepend_c(sites, (char)stack_table_frame(&table, context)->site);
    assert_string_equal(sites->str, row->context);
    stack_table_deinit(&table);
}

static void assert_counts(const context_count_array *counts, const char *expected) {
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < counts->count; i++)
        g_string_append_printf(text, "[%u] %d-%d:%d ", counts->items[i].context,
                               (int)counts->items[i].from, (int)counts->items[i].to,
                               (int)counts->items[i].count);
    assert_string_equal(text->str, expected);
}

static void test_what_has_no_stack_is_in_the_root_context(void **state) {
    struct recorded_binary binary = {.branch_weight.unit = 2, .contexts.unit = 6};
    const struct count_row flat[] = {{{10, 20, 30}, {10}}, {{30, 40, ADDRESS_NONE}, {6}}};
    count_table_add(&binary.branches, flat, G_N_ELEMENTS(flat));
    uint32_t context = stack_contexts_enter(&binary.contexts, STACK_ROOT, 99);
    struct count_row row = {.key = {stack_word(context, 30), 40, 20}, .value = {2}};
    count_table_add(&binary.contexts.rows, &row, 1);
    g_autoptr(context_profile) profile = context_profile_new(&binary);
    assert_int_equal(profile->contexts->items[1].return_offset, 99);
    assert_counts(profile->ranges, "[0] 20-30:4 [1] 20-30:6 ");
    assert_counts(profile->branches, "[0] 10-20:10 [1] 30-40:6 ");
    count_table_deinit(&binary.branches);
    stack_table_deinit(&binary.contexts);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_any_order_of_merging_gives_the_same_bytes),
        cmocka_unit_test(test_a_section_reads_back_and_no_part_of_it_does),
        cmocka_unit_test(test_pruning_keeps_hot_stacks_whole_and_shortens_cold_ones),
        cmocka_unit_test(test_what_has_no_stack_is_in_the_root_context),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) +
           RUN_ROWS(test_a_run_that_repeats_is_kept_once, recursions);
}
