#include "tests/support/test.h"

#include "symbolizer/bat.h"

#define HASH 1, 2, 3, 4, 5, 6, 7, 8

// clang-format off
static const uint8_t note[] = {
    5, 0, 0, 0, 56, 0, 0, 0, 1, 0, 0, 0, 'B', 'O', 'L', 'T', 0, 0, 0, 0,
    1, 0x40, HASH, 3, 0, // One hot function, at 0x40.
    3, 2, 0x2,           // Three entries, of which two are unmoved: a block, then a branch.
    0, HASH, 0,          // 0 was 0.
    4,                   // 4 was 4.
    2, 0x37, HASH, 2,    // 6 was 0x20.
    1, 0x1a, 0, 6,       // Its cold part, at 0x60, which starts with what was 6.
    1, 1, 0,
    0, HASH, 1,
    0, 0,                // Padding.
};
// clang-format on

static void test_offsets_lead_back(void **state) {
    g_autoptr(bat) tables = NULL;
    assert_ok(bat_parse(note, sizeof note, &tables));
    const struct bat_function *hot = bat_function_at(tables, 0x40);
    assert_int_equal(bat_translate(hot, 3, false), 3);
    assert_int_equal(bat_translate(hot, 5, true), 4);
    assert_int_equal(bat_translate(hot, 9, true), 0x20);
    assert_int_equal(bat_translate(hot, 9, false), 0x23);
    const struct bat_function *cold = bat_function_at(tables, 0x60);
    assert_int_equal(cold->parent, 0x40);
    assert_int_equal(bat_translate(cold, 2, false), 8);
    assert_null(bat_function_at(tables, 0x41));
}

static void test_a_cut_note_is_refused(void **state) {
    enum { HEADER_SIZE = 20, PADDING = 2 };
    for (size_t size = 0; size < sizeof note - PADDING; size++) {
        g_autofree uint8_t *cut = g_memdup2(note, size);
        if (size >= HEADER_SIZE)
            cut[4] = size - HEADER_SIZE;
        g_autoptr(bat) tables = NULL;
        assert_error(bat_parse(cut, size, &tables), FDOTAP_ERR_MALFORMED, "--enable-bat");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_offsets_lead_back),
        cmocka_unit_test(test_a_cut_note_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
