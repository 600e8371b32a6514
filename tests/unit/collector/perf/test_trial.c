// The trial on the real kernel, with software events in place of hardware ones.
#include <fdotap/log.h>

#include "collector/perf/trial.h"
#include "collector/system/refusal.h"
#include "tests/support/test.h"

#include <unistd.h>

static void skip_without_perf_events(void) {
    fdotap_error *denied = refusal_of_everything();
    if (denied) {
        fdotap_error_free(denied);
        skip();
    }
}

static fdotap_error *try_software_event(uint64_t config) {
    skip_without_perf_events();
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

#ifdef __x86_64__
// The real kernel, but with a PMU whose events open and never count, as under KVM's filter.
static int open_filtered(struct perf_event_attr *attr, pid_t pid, int cpu, int group,
                         unsigned long flags) {
    struct perf_event_attr stand_in = *attr;
    if (attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_RAW) {
        stand_in.type = PERF_TYPE_SOFTWARE;
        stand_in.config = PERF_COUNT_SW_DUMMY;
        stand_in.sample_type &= ~(uint64_t)PERF_SAMPLE_BRANCH_STACK;
    }
    return system_kernel.open(&stand_in, pid, cpu, group, flags);
}

static char *read_file_with_pmu(const char *path) {
    return g_str_has_suffix(path, "/devices/cpu/type") ? g_strdup("4")
                                                       : system_kernel.read_file(path);
}

static char **list_one_pmu(const char *path) {
    return g_strsplit("cpu", ",", -1);
}

static void append_message(enum fdotap_log_level level, const char *message, void *said) {
    g_string_append(said, message);
}

static void test_auto_moves_on_to_lookahead(void **state) {
    skip_without_perf_events();
    struct kernel filtered = system_kernel;
    filtered.open = open_filtered;
    filtered.read_file = read_file_with_pmu;
    filtered.list_directory = list_one_pmu;
    const struct fdotap_record_options options = {
        .size = sizeof options,
        .command = (const char *const[]){"true", NULL},
    };
    g_autoptr(GString) said = g_string_new(NULL);
    g_autoptr(fdotap_recording) recording = NULL;
    kernel = &filtered;
    fdotap_set_log_handler(append_message, said);
    fdotap_error *err = fdotap_record(&options, NULL, &recording);
    fdotap_set_log_handler(NULL, NULL);
    kernel = &system_kernel;
    assert_ok(err);
    assert_true(g_str_has_prefix(said->str, "recording in lookahead mode"));
    assert_non_null(strstr(said->str, "opens, but never counts"));
}
#endif

int main(void) {
    const struct CMUnitTest tests[] = {
#ifdef __x86_64__
        cmocka_unit_test(test_auto_moves_on_to_lookahead),
#endif
        cmocka_unit_test(test_an_event_that_fires),
        cmocka_unit_test(test_an_event_that_opens_and_never_counts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
