#include "collector/system/lineage.h"
#include "core/clock.h"
#include "tests/support/test.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct processes {
    pid_t parent, child, stranger;
};

static _Noreturn void idle(void) {
    alarm(60);
    for (;;)
        pause();
}

static int start_processes(void **state) {
    static struct processes all;
    int ends[2];
    assert_int_equal(prctl(PR_SET_CHILD_SUBREAPER, 1), 0); // So that we can reap the orphan.
    assert_int_equal(pipe(ends), 0);
    if (!(all.stranger = fork()))
        idle();
    if (!(all.parent = fork())) {
        if ((all.child = fork()) && write(ends[1], &all.child, sizeof all.child) < 0)
            _exit(1);
        idle();
    }
    assert_int_equal(read(ends[0], &all.child, sizeof all.child), sizeof all.child);
    assert_true(all.stranger > 0 && all.parent > 0 && all.child > 0);
    close(ends[0]);
    close(ends[1]);
    *state = &all;
    return 0;
}

static void end(pid_t *pid) {
    if (*pid && kill(*pid, SIGKILL) == 0)
        waitpid(*pid, NULL, 0);
    *pid = 0;
}

static int end_processes(void **state) {
    struct processes *all = *state;
    end(&all->stranger);
    end(&all->parent);
    end(&all->child);
    return 0;
}

static void assert_members(lineage *family, pid_t a, pid_t b) {
    g_autoptr(GArray) members = lineage_members(family);
    assert_int_equal(members->len, (a != 0) + (b != 0));
    for (size_t i = 0; i < members->len; i++)
        assert_true(g_array_index(members, pid_t, i) == a || g_array_index(members, pid_t, i) == b);
}

static void test_an_orphan_stays(void **state) {
    struct processes *all = *state;
    g_autoptr(lineage) family = lineage_new();
    lineage_adopt(family, all->parent, monotonic_ns());
    assert_members(family, all->parent, all->child);
    end(&all->parent);
    assert_members(family, all->child, 0);
    end(&all->child);
    assert_members(family, 0, 0);
}

static void test_an_orphan_that_was_never_seen_can_be_adopted(void **state) {
    struct processes *all = *state;
    g_autoptr(lineage) family = lineage_new();
    lineage_adopt(family, all->parent, monotonic_ns());
    end(&all->parent);
    assert_members(family, 0, 0);
    lineage_adopt(family, all->child, monotonic_ns());
    assert_members(family, all->child, 0);
}

static void test_a_later_process_with_the_same_id_is_a_stranger(void **state) {
    struct processes *all = *state;
    g_autoptr(lineage) family = lineage_new();
    lineage_adopt(family, all->parent, monotonic_ns() / 2);
    assert_members(family, 0, 0);
}

static void test_members_outlast_many_that_have_ended(void **state) {
    struct processes *all = *state;
    g_autoptr(lineage) family = lineage_new();
    lineage_adopt(family, all->parent, monotonic_ns());
    for (pid_t gone = 5000000; gone < 5020000; gone++) // Beyond the largest id.
        lineage_adopt(family, gone, monotonic_ns());
    assert_members(family, all->parent, all->child);
}

int main(void) {
#define WITH_PROCESSES(test) cmocka_unit_test_setup_teardown(test, start_processes, end_processes)
    const struct CMUnitTest tests[] = {
        WITH_PROCESSES(test_an_orphan_stays),
        WITH_PROCESSES(test_an_orphan_that_was_never_seen_can_be_adopted),
        WITH_PROCESSES(test_a_later_process_with_the_same_id_is_a_stranger),
        WITH_PROCESSES(test_members_outlast_many_that_have_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
