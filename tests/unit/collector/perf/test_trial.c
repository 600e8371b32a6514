// The trial on the real kernel, with software events in place of hardware ones.
#include "collector/perf/trial.h"
#include "collector/system/refusal.h"
#include "tests/support/test.h"

#include <unistd.h>

static fdotap_error *try_software_event(uint64_t config) {
    fdotap_error *denied = refusal_of_everything();
    if (denied) {
        fdotap_error_free(denied);
        skip();
    }
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    g_array_append_vals(pids, &(pid_t){getpid()}, 1);
    // The set's own events wait for an exec that never comes.
    const struct target self = {.kind = TARGET_COMMAND, .pids = pids, .is_waiting = true};
    struct event_request request = {.name = "test", .attr = kernel_idle_event(), .is_common = true};
    request.attr.config = config;
    request.attr.sample_period = 1000000;
    g_autoptr(event_set) set = NULL;
    assert_ok(event_set_open(&request, &self, &set));
    g_autoptr(GPtrArray) sets = g_ptr_array_new();
    g_ptr_array_add(sets, set);
    return trial_run(sets);
}

static void test_an_event_that_fires(void **state) {
    assert_ok(try_software_event(PERF_COUNT_SW_CPU_CLOCK));
}

static void test_an_event_that_opens_and_never_counts(void **state) {
    assert_error(try_software_event(PERF_COUNT_SW_DUMMY), FDOTAP_ERR_UNSUPPORTED, "never counts");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_event_that_fires),
        cmocka_unit_test(test_an_event_that_opens_and_never_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
