#include "tests/support/test.h"

#include "core/scan.h"

static const struct scan_case {
    const char *name, *text;
    unsigned base;
    size_t length; // 0 if it is refused.
    uint64_t value;
} cases[] = {
    {"no digit", "x1", 16, 0},
    {"up to another base's digit", "12ab", 10, 2, 12},
    {"the greatest decimal", "18446744073709551615 ", 10, 20, UINT64_MAX},
    {"one more", "18446744073709551616", 10, 0},
    {"one decimal digit more", "100000000000000000000", 10, 0},
    {"the greatest in hex", "ffffFFFFffffFFFF/", 16, 16, UINT64_MAX},
    {"one hex digit more", "10000000000000000", 16, 0},
    {"leading zeros", "000000000000000000000a", 16, 22, 10},
};

static void test_scan_digits(void **state) {
    const struct scan_case *t = *state;
    const char *text = t->text;
    uint64_t value = 0;
    assert_int_equal(scan_digits(&text, NULL, t->base, &value), t->length > 0);
    assert_int_equal(text - t->text, t->length);
    assert_int_equal(value, t->value);
}

int main(void) {
    return RUN_ROWS(test_scan_digits, cases);
}
