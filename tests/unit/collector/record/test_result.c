// Callers that were built with a smaller or a larger struct fdotap_record_result than ours.
#include "tests/support/test.h"

#include <fdotap/record.h>

#include "core/options.h"

#include <string.h>

enum { UNTOUCHED = 0xee, OURS = 0x11 };

static const struct size_case {
    const char *name;
    uint64_t ours, theirs;
} cases[] = {
    {"the same size", 16, 16},
    {"an older caller", 32, 16},
    {"a newer caller", 16, 32},
};

static void test_export(void **state) {
    const struct size_case *t = *state;
    uint8_t ours[64], theirs[64];
    memset(ours, OURS, sizeof ours);
    memset(theirs, UNTOUCHED, sizeof theirs);
    memcpy(theirs, &t->theirs, sizeof t->theirs);
    result_export(ours, t->ours, theirs);
    assert_memory_equal(theirs, &t->theirs, sizeof t->theirs);
    for (size_t i = sizeof t->theirs; i < sizeof theirs; i++) {
        uint8_t within = i < t->ours ? OURS : 0;
        assert_int_equal(theirs[i], i < t->theirs ? within : UNTOUCHED);
    }
}

static void test_record_takes_a_smaller_result(void **state) {
    struct fdotap_record_result result = {
        .size = offsetof(struct fdotap_record_result, running_pid),
        .wait_status = UNTOUCHED,
        .running_pid = UNTOUCHED,
    };
    const struct fdotap_record_options options = {.size = sizeof options};
    fdotap_recording *recording = NULL;
    assert_error(fdotap_record(&options, &result, &recording), FDOTAP_ERR_USAGE, "nothing to");
    assert_int_equal(result.wait_status, 0);
    assert_int_equal(result.running_pid, UNTOUCHED);
    result.size = 0;
    assert_error(fdotap_record(&options, &result, &recording), FDOTAP_ERR_USAGE, "size field");
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_record_takes_a_smaller_result)};
    return RUN_ROWS(test_export, cases) + cmocka_run_group_tests(tests, NULL, NULL);
}
