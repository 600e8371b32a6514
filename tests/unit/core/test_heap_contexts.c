#include "tests/support/test.h"

#include "core/bytes.h"
#include "core/heap_contexts.h"

static struct heap_contexts random_contexts(GRand *random) {
    struct heap_contexts contexts = {0};
    for (int i = 0; i < 40; i++) {
        uint64_t stack[] = {g_rand_int_range(random, 0, 4), g_rand_int_range(random, 0, 4), ~0ULL};
        struct heap_context context = {.depth = g_rand_int_range(random, 1, 4), .stack = stack};
        for (size_t field = 0; field < HEAP_FIELDS; field++)
            context.figures.of[field] = UINT64_MAX >> g_rand_int_range(random, 0, 64);
        heap_contexts_add(&contexts, &context, 1);
    }
    return contexts;
}

static GString *encoded(const struct heap_contexts *contexts) {
    GString *bytes = g_string_new(NULL);
    heap_contexts_encode(contexts, bytes);
    return bytes;
}

static void assert_same(const struct heap_contexts *a, const struct heap_contexts *b) {
    g_autoptr(GString) left = encoded(a), right = encoded(b);
    assert_true(g_string_equal(left, right));
}

static void test_merging_in_any_order(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct heap_contexts parts[3], forwards = {0}, backwards = {0};
    for (size_t i = 0; i < 3; i++) {
        parts[i] = random_contexts(random);
        heap_contexts_merge(&forwards, &parts[i], i + 1);
    }
    for (size_t i = 3; i-- > 0;) {
        heap_contexts_merge(&backwards, &parts[i], i + 1);
        heap_contexts_deinit(&parts[i]);
    }
    assert_same(&forwards, &backwards);
    heap_contexts_deinit(&forwards);
    heap_contexts_deinit(&backwards);
}

static void test_weights_leave_extremes_and_evidence_alone(void **state) {
    struct heap_figures sum = {0};
    for (uint64_t size = 20; size >= 10; size -= 10) {
        struct heap_figures one = {{[HEAP_SAMPLES] = 1,
                                    [HEAP_BYTES] = size,
                                    [HEAP_MIN_SIZE] = size,
                                    [HEAP_MAX_SIZE] = size}};
        heap_figures_merge(&sum, &one, 3);
    }
    assert_int_equal(sum.of[HEAP_SAMPLES], 2);
    assert_int_equal(sum.of[HEAP_BYTES], 90);
    assert_int_equal(sum.of[HEAP_MIN_SIZE], 10);
    assert_int_equal(sum.of[HEAP_MAX_SIZE], 20);
}

static void test_round_trip_and_truncation(void **state) {
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    struct heap_contexts contexts = random_contexts(random);
    g_autoptr(GString) bytes = encoded(&contexts);
    for (size_t size = 0; size <= bytes->len; size++) {
        struct heap_contexts copy = {0};
        struct cursor c = cursor_over(bytes->str, size);
        heap_contexts_decode(&copy, &c);
        assert_int_equal(c.failed, size < bytes->len);
        if (!c.failed)
            assert_same(&copy, &contexts);
        heap_contexts_deinit(&copy);
    }
    heap_contexts_deinit(&contexts);
}

static const struct section {
    const char *name;
    uint64_t fields, count, depth, value;
    bool is_valid;
} sections[] = {
    {"deepest stack", HEAP_FIELDS, 1, HEAP_MAX_DEPTH, 1, true},
    {"fields of a newer writer", HEAP_FIELDS + 3, 1, 1, 1, true},
    {"too few fields", HEAP_FIELDS - 1, 1, 1, 1},
    {"too deep", HEAP_FIELDS, 1, HEAP_MAX_DEPTH + 1, 1},
    {"no stack", HEAP_FIELDS, 1, 0, 1},
    {"no samples", HEAP_FIELDS, 1, 1, 0},
    {"huge count", HEAP_FIELDS, UINT64_MAX, 1, 1},
};

static void test_section(void **state) {
    const struct section *row = *state;
    g_autoptr(GString) bytes = g_string_new(NULL);
    put_uleb(bytes, row->fields);
    put_uleb(bytes, row->count);
    put_uleb(bytes, row->depth);
    for (size_t i = 0; i < row->depth + row->fields; i++)
        put_uleb(bytes, row->value);
    struct heap_contexts contexts = {0};
    struct cursor c = cursor_over(bytes->str, bytes->len);
    heap_contexts_decode(&contexts, &c);
    assert_int_equal(!c.failed && c.pos == c.size, row->is_valid);
    heap_contexts_deinit(&contexts);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_merging_in_any_order),
        cmocka_unit_test(test_weights_leave_extremes_and_evidence_alone),
        cmocka_unit_test(test_round_trip_and_truncation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL) + RUN_ROWS(test_section, sections);
}
