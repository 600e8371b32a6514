#include "tests/support/test.h"

#include "core/options.h"
#include "core/text.h"

static const struct lines_case {
    const char *name, *text;
} lines_cases[] = {
    {"clean", "a\n b c\n"},
    {"CRLF", "a\r\n b c\r\n"},
    {"byte-order mark", "\xef\xbb\xbf"
                        "a\n b c\n"},
    {"trailing blanks", "a \t\n b c  \r\n"},
    {"blank lines", "\n\na\n \r\n b c\n\n"},
    {"no final newline", "a\n b c"},
};

static void test_lines(void **state) {
    const struct lines_case *t = *state;
    struct lines lines = lines_over(t->text, strlen(t->text));
    g_autoptr(GString) joined = g_string_new(NULL);
    const char *line;
    for (size_t length; lines_next(&lines, &line, &length);)
        g_string_append_printf(joined, "<%.*s>", (int)length, line);
    assert_string_equal(joined->str, "<a>< b c>");
}

static void test_printable_keeps_letters_and_escapes_controls(void **state) {
    g_autofree char *text = text_printable("é\033[2J\n\xff");
    assert_string_equal(text, "é\\x1b[2J\\x0a\\xff");
}

static void test_options_of_other_releases(void **state) {
    uint64_t ours[3] = {9, 9, 9};
    assert_ok(options_import((uint64_t[]){16, 5}, ours, sizeof ours));
    assert_memory_equal(ours, ((uint64_t[]){16, 5, 0}), sizeof ours);
    assert_ok(options_import((uint64_t[]){32, 1, 2, 0}, ours, sizeof ours));
    assert_error(options_import((uint64_t[]){32, 1, 2, 3}, ours, sizeof ours), FDOTAP_ERR_USAGE,
                 "newer");
    assert_error(options_import((uint64_t[]){0}, ours, sizeof ours), FDOTAP_ERR_USAGE, "size");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_printable_keeps_letters_and_escapes_controls),
        cmocka_unit_test(test_options_of_other_releases),
    };
    return RUN_ROWS(test_lines, lines_cases) + cmocka_run_group_tests(tests, NULL, NULL);
}
