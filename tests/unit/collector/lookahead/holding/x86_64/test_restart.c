// A stop that lands in epoll_wait, with and without the repair.
#include "collector/lookahead/holding/blind/ptrace_stop.h"
#include "collector/system/procfs.h"
#include "tests/support/test.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/wait.h>
#include <unistd.h>

static const struct stop_case {
    const char *name;
    bool is_repaired;
    int errnum;
} cases[] = {
    {"left alone, the call fails", false, EINTR},
    {"repaired, it goes on waiting", true, 0},
};

// The child exits with the errno of its one call that sleeps, or 0.
static pid_t start_waiter(int input) {
    int events = epoll_create1(EPOLL_CLOEXEC);
    struct epoll_event event = {EPOLLIN};
    assert_int_equal(epoll_ctl(events, EPOLL_CTL_ADD, input, &event), 0);
    pid_t child = fork();
    if (!child)
        _exit(epoll_wait(events, &event, 1, 60000) < 0 ? errno : 0);
    close(events);
    for (;; g_usleep(1000)) {
        g_autofree char *state = procfs_status(child, "State");
        assert_true(state && *state != 'Z');
        if (*state == 'S')
            return child;
    }
}

static void test_stop_in_call(void **state) {
    const struct stop_case *row = *state;
    int input = eventfd(0, EFD_CLOEXEC), status;
    pid_t child = start_waiter(input);
    struct ptrace_stop stop;
    assert_true(ptrace_stop_attach(&stop, child));
    _Atomic bool gives_up = false;
    assert_int_equal(ptrace_stop_wait(&stop, &gives_up), PTRACE_STOP_HELD);
    if (row->is_repaired)
        assert_true(ptrace_stop_restart_system_call(&stop));
    assert_true(ptrace_stop_release(&stop));

    eventfd_write(input, 1);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    assert_int_equal(WEXITSTATUS(status), row->errnum);
    close(input);
}

int main(void) {
    return RUN_ROWS(test_stop_in_call, cases);
}
