#include "collector/lookahead/selection.h"
#include "tests/support/test.h"

#include <unistd.h>

// Beyond the largest process id, so neither exists.
enum { PARENT = 5000000, CHILD };

static const struct event history[] = {
    {EVENT_NAME, PARENT, PARENT, 1, .name = {"server", true}},
    {EVENT_MAPPING, PARENT, PARENT, 2,
     .mapping = {.path = "/lib/libdb.so (deleted)", .is_code = true}},
    {EVENT_FORK, CHILD, CHILD, 3, .fork = {PARENT, PARENT}},
    {EVENT_NAME, PARENT, PARENT + 9, 4, .name = {"a thread's name"}},
    {EVENT_NAME, CHILD, CHILD, 5, .name = {"sh", true}},
};

static const struct filter_case {
    const char *name, *commands[2], *binaries[2];
    bool selects;
} cases[] = {
    {"command", {"serv*"}, {NULL}, true},
    {"base name", {NULL}, {"libdb.so"}, true},
    {"path", {NULL}, {"/lib/*"}, true},
    {"both", {"server"}, {"libdb*"}, true},
    {"only one of both", {"server"}, {"libc*"}, false},
    {"another command", {"client"}, {NULL}, false},
};

static void test_filter(void **state) {
    const struct filter_case *row = *state;
    struct selection *selection = selection_new(row->commands, row->binaries);
    for (int i = 0; i < 4; i++)
        selection_observe(selection, &history[i]);
    assert_int_equal(selection_includes(selection, PARENT), row->selects);
    assert_int_equal(selection_includes(selection, CHILD), row->selects);

    selection_observe(selection, &history[4]);
    assert_false(selection_includes(selection, CHILD));
    selection_observe(selection, &history[2]); // Late, from another CPU.
    assert_false(selection_includes(selection, CHILD));

    selection_forget_ended(selection);
    assert_false(selection_includes(selection, PARENT));
    selection_free(selection);
}

static void test_never_ourselves(void **state) {
    struct selection *selection = selection_new(NULL, NULL);
    assert_true(selection_includes(selection, PARENT));
    assert_false(selection_includes(selection, getpid()));
    assert_false(selection_includes(selection, 0));
    selection_free(selection);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_never_ourselves)};
    return RUN_ROWS(test_filter, cases) + cmocka_run_group_tests(tests, NULL, NULL);
}
