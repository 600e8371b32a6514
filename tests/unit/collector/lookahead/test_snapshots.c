#include "tests/support/test.h"

#include "collector/lookahead/snapshots.h"
#include "core/clock.h"

#include <fdotap/record.h>

#include <signal.h>
#include <sys/wait.h>

static void test_a_young_process_is_soon_read_again(void **state) {
    pid_t child = fork();
    if (!child) {
        raise(SIGSTOP);
        _exit(0);
    }
    assert_int_equal(waitpid(child, NULL, WUNTRACED), child);
    struct lookahead_settings settings = {.options = &(struct fdotap_record_options){0}};
    snapshots *table = snapshots_new(&settings);
    g_autoptr(snapshot) first = snapshots_refresh(table, child);
    g_usleep(process_cpu_ns(child) / 1000 + 1000);
    g_autoptr(snapshot) second = snapshots_refresh(table, child);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    snapshots_free(table);
    assert_true(first && second && first->serial != second->serial);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_a_young_process_is_soon_read_again)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
