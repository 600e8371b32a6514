#include "tests/support/test.h"

#include "writer/bolt/fdata_parser.h"

#include <string.h>

static char *text_of(fdata_sum *sum) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    fdata_write(fdata_sum_profile(sum), out);
    fclose(out);
    return text;
}

static fdotap_error *add(fdata_sum **sum, const char *text) {
    return fdata_parse(sum, text, strlen(text), 1);
}

static const struct text_case {
    const char *name, *text;
    const char *written; // NULL if the text is refused.
} cases[] = {
    {"repeats add up", "1 f 1 1 f 2 1 3\n2 f 1 2 f 2 1 4\n", "1 f 1 1 f 2 2 7\n"},
    {"known places with a bad count", "1 f 1 1 f 2 1 3\n1 f 1 1 f 2 1 x3\n"},
    {"escapes", "1 a\\ b\\\\ A 1 a\\ b 0 0 1\n", "1 a\\ b\\\\ a 1 a\\ b 0 0 1\n"},
    {"one name starts another", "1 f 1 1 ff 0 0 1\n", "1 f 1 1 ff 0 0 1\n"},
    {"a count of zero", "1 f 1 1 f 2 0 0\n", "1 f 1 1 f 2 0 0\n"},
    {"memory goes last", "4 a 1 3 [unknown] 9 2\n1 f 1 1 f 2 0 1\n",
     "1 f 1 1 f 2 0 1\n4 a 1 3 [unknown] 9 2\n"},
    {"headers in perf2bolt's order", "boltedcollection\nno_lbr b: a:\n1 f 1 2\n",
     "no_lbr a: b:\nboltedcollection\n1 f 1 2\n"},
    {"sums stop at llvm-bolt's limit", "no_lbr\n1 f 1 18446744073709551615\n1 f 1 9\n",
     "no_lbr\n1 f 1 9223372036854775807\n"},
    {"too large a count", "no_lbr\n1 f 1 18446744073709551616\n"},
    {"a negative count", "no_lbr\n1 f 1 -1\n"},
    {"a hex count", "no_lbr\n1 f 1 1a\n"},
    {"a sample without its header", "1 f 1 2\n"},
    {"a field too many", "1 f 1 1 f 2 0 1 1\n"},
    {"half a memory record", "4 f 1 1 f 2 1\n"},
    {"an unknown kind", "6 f 1 6 f 2 1\n"},
    {"a late header", "1 f 1 1 f 2 0 1\nno_lbr\n"},
};

static void test_text(void **state) {
    const struct text_case *t = *state;
    g_autoptr(fdata_sum) profile = NULL;
    if (!t->written) {
        assert_error(add(&profile, t->text), FDOTAP_ERR_MALFORMED, "line ");
        assert_null(profile);
        return;
    }
    assert_ok(add(&profile, t->text));
    g_autofree char *written = text_of(profile);
    assert_string_equal(written, t->written);
}

static void test_a_refused_text_changes_nothing(void **state) {
    const char *first = "no_lbr a:\n1 f 1 2\n";
    g_autoptr(fdata_sum) sum = NULL;
    assert_ok(add(&sum, first));
    assert_error(add(&sum, "no_lbr b:\n1 f 1 2\n1 g 1 2\n1 g"), FDOTAP_ERR_MALFORMED, "line 4");
    assert_error(add(&sum, "1 f 1 1 f 2 0 1\n"), FDOTAP_ERR_MISMATCH, "no_lbr");
    g_autofree char *written = text_of(sum);
    assert_string_equal(written, first);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_refused_text_changes_nothing)};
    return RUN_ROWS(test_text, cases) + cmocka_run_group_tests(tests, NULL, NULL);
}
