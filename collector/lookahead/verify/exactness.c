#include "collector/lookahead/verify/exactness.h"

#include "collector/lookahead/verify/stepper.h"
#include "collector/system/procfs.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

enum { MEAN_GAP_US = 10000, MOST_LINKS = 2048 };

struct comparison {
    struct interpreter *interpreter;
    pid_t pid;
    unsigned branches;
    uint64_t mappings_key;
    struct exactness totals;
};

static void count_link(struct comparison *self, const struct link *link,
                       const struct stepper *stepper) {
    struct exactness *totals = &self->totals;
    if (stepper->state == STEPPING_AGREES) {
        totals->links++;
        totals->branches += link->branch_count;
        totals->instructions += stepper->steps;
    } else if (stepper->state == STEPPING_DIFFERS) {
        g_autofree char *threads = procfs_status(self->pid, "Threads");
        totals->has_threads |= g_strcmp0(threads, "1") != 0;
        if (!totals->differences++)
            g_strlcpy(totals->first_difference, stepper->difference, sizeof stepper->difference);
    }
}

// Returns the stepper of the last link.
static struct stepper compare_trace(struct comparison *self) {
    struct stepper stepper = {0};
    if (interpreter_load_stopped(self->interpreter, self->pid) != CAPTURE_OK)
        return stepper;
    struct link_request request = {
        .pid = self->pid, .max_branches = self->branches, .mappings_key = ++self->mappings_key};
    struct thread_facts facts = {0};
    struct meeting meeting = {0};
    struct registers registers;
    for (unsigned i = 0; i < MOST_LINKS && registers_of_stopped(self->pid, &registers); i++) {
        struct link link;
        interpreter_load_sample(self->interpreter, self->pid, &registers, meeting.address, &facts);
        interpreter_run(self->interpreter, &request, &link);
        if (link.stop == STOP_FAULT)
            break;
        if (link.stop == STOP_BRANCH_BUDGET || !link_find_meeting(&link, &meeting))
            meeting.address = 0;
        stepper = (struct stepper){.tid = self->pid, .ip = registers_ip(&registers)};
        if (stepper_follow(&stepper, &link, meeting) && meeting.address)
            stepper_arrive(&stepper, &link, meeting);
        count_link(self, &link, &stepper);
        request.max_branches -= link.branch_count;
        request.follows_last_run = !link.is_cut;
        if (link.effect != CALL_RETURNS)
            request.mappings_key = ++self->mappings_key;
        if (stepper.state != STEPPING_AGREES || !meeting.address || !request.max_branches)
            break;
    }
    self->totals.traces += request.max_branches < self->branches;
    return stepper;
}

// False if the command has ended, and has been waited for.
static bool stop_and_compare(struct comparison *self) {
    int status = 0;
    ptrace(PTRACE_INTERRUPT, self->pid, NULL, NULL);
    if (waitpid(self->pid, &status, 0) < 0 || !WIFSTOPPED(status))
        return false;
    bool is_our_stop = status >> 16;
    struct stepper last =
        is_our_stop ? compare_trace(self) : (struct stepper){.signal = WSTOPSIG(status)};
    if (last.state == STEPPING_ENDED)
        return false;
    ptrace(PTRACE_DETACH, self->pid, NULL, (intptr_t)last.signal);
    return true;
}

static void die_with_parent(void *unused) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

fdotap_error *exactness_measure(char **command, unsigned traces, unsigned branches,
                                struct exactness *ret) {
    struct comparison self = {.branches = branches};
    g_autoptr(GError) failure = NULL;
    GSpawnFlags flags = G_SPAWN_SEARCH_PATH | G_SPAWN_DO_NOT_REAP_CHILD |
                        G_SPAWN_STDOUT_TO_DEV_NULL | G_SPAWN_STDERR_TO_DEV_NULL;
    if (!g_spawn_async(NULL, command, NULL, flags, die_with_parent, NULL, &self.pid, &failure))
        return error_new(FDOTAP_ERR_USAGE, "%s", failure->message);
    self.interpreter = interpreter_new();
    bool is_running = true;
    int errnum = 0;
    while (is_running && !errnum && self.totals.traces < traces) {
        g_usleep(g_random_int_range(MEAN_GAP_US / 2, MEAN_GAP_US * 3 / 2));
        if (ptrace(PTRACE_SEIZE, self.pid, NULL, NULL) < 0)
            errnum = errno;
        is_running = errnum ? waitpid(self.pid, NULL, WNOHANG) == 0 : stop_and_compare(&self);
    }
    interpreter_free(self.interpreter);
    *ret = self.totals;
    if (!is_running)
        return NULL;
    kill(self.pid, SIGKILL);
    waitpid(self.pid, NULL, 0);
    if (errnum && !self.totals.traces)
        return error_with_hint(error_new(FDOTAP_ERR_PERMISSION, "cannot single-step %s: %s",
                                         command[0], g_strerror(errnum)),
                               "allow ptrace (in a container: --cap-add SYS_PTRACE)");
    return NULL;
}
