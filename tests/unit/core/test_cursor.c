#include "tests/support/test.h"

#include "core/bytes.h"
#include "core/cursor.h"

static const struct leb_case {
    const char *name, *bytes;
    size_t size;
    bool is_signed, fails;
    uint64_t want;
} leb_cases[] = {
    {"one byte", "\x7f", 1, false, false, 127},
    {"three bytes", "\xe5\x8e\x26", 3, false, false, 624485},
    {"negative", "\xc0\xbb\x78", 3, true, false, (uint64_t)-123456},
    {"largest", "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01", 10, false, false, UINT64_MAX},
    {"cut off", "\x80", 1, false, true, 0},
    {"too long", "\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", 11, false, true, 0},
};

static void test_leb(void **state) {
    const struct leb_case *t = *state;
    struct cursor c = cursor_over(t->bytes, t->size);
    assert_int_equal(cursor_leb(&c, t->is_signed), t->want);
    assert_int_equal(c.failed, t->fails);
}

static void test_reads_what_was_put(void **state) {
    g_autoptr(GString) out = g_string_new(NULL);
    put_le32(out, 0x01020304);
    put_string(out, "name");
    put_padding(out, 8);
    put_uleb(out, 300);
    assert_memory_equal(out->str, "\4\3\2\1name\0\0\0\0\0\0\0\0\xac\2", 18);
    struct cursor c = cursor_over(out->str, out->len);
    assert_int_equal(cursor_le32(&c), 0x01020304);
    assert_string_equal(cursor_string(&c), "name");
    cursor_seek(&c, 16);
    assert_int_equal(cursor_uleb(&c), 300);
    assert_false(c.failed);
}

static void test_stays_failed_at_the_first_bad_read(void **state) {
    struct cursor c = cursor_over("abcdef", 6);
    cursor_le32(&c);
    assert_int_equal(cursor_le32(&c), 0);
    assert_int_equal(cursor_u8(&c), 0);
    assert_int_equal(c.pos, 4);
    assert_true(cursor_slice(&c, 0).failed);
}

static void test_refuses_overflow_and_open_strings(void **state) {
    struct cursor c = cursor_over("abcdefgh", 8), d = c;
    assert_null(cursor_array(&c, UINT64_C(1) << 61, 8));
    assert_null(cursor_string(&d));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_reads_what_was_put),
        cmocka_unit_test(test_stays_failed_at_the_first_bad_read),
        cmocka_unit_test(test_refuses_overflow_and_open_strings),
    };
    return RUN_ROWS(test_leb, leb_cases) + cmocka_run_group_tests(tests, NULL, NULL);
}
