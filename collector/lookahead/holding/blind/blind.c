#include "collector/lookahead/holding/blind/blind.h"

#include "collector/lookahead/holding/blind/child_signal.h"
#include "collector/lookahead/holding/blind/ptrace_stop.h"
#include "collector/lookahead/holding/blind/survey.h"
#include "collector/lookahead/holding/blind/suspension.h"
#include "collector/lookahead/holding/priority.h"
#include "collector/lookahead/holding/weights.h"
#include "core/clock.h"
#include "core/thread.h"

#include <errno.h>

#define SHORTEST_ROUND_NS 2e6
#define LONGEST_ROUND_NS 20e6
// Rounds are spaced so that reading /proc takes at most this part of a CPU.
#define READING_PART 0.1
// Of a pause: what is kept for ending the link and letting go. And of the share: what is spent.
#define ENDING_PART 0.2
#define SPENT_PART 0.9

struct blind_holder {
    const struct lookahead_settings *settings;
    outbox *box;
    snapshots *processes;
    survey *threads;
    struct interpreter *interpreter;
    GThread *thread;
    GMutex lock;
    GCond stopping;
    _Atomic bool is_stopping;

    struct survey_result pick;
    double balance;
    uint64_t unsampled; // CPU time since the last trace.
};

static void put_trace(blind_holder *self, const struct link *link, uint64_t time) {
    outbox_count_link(self->box, link);
    outbox_count_trace(self->box, link_stop_name(link->stop), link->stop_detail,
                       link->stop <= STOP_SYSTEM_CALL);
    // After an exec since the survey, the link would be counted for the wrong binary.
    g_autoptr(snapshot) known = snapshots_find(self->processes, self->pick.pid);
    if (link->stop == STOP_FAULT || !known || !snapshot_explains(known, link, false))
        return;
    struct trace *trace = outbox_begin_trace(self->box, self->pick.pid, self->pick.tid,
                                             link->branch_count, g_steal_pointer(&known));
    trace_add_link(trace, link);
    trace->event.time = time;
    // A link that a system call cuts short costs less, and so stands for less.
    trace_weigh(trace, self->unsampled, link->work, self->settings->access_period);
    self->unsampled = 0;
    outbox_put_trace(self->box, trace);
}

static void count_failure_to_attach(blind_holder *self) {
    pid_t tracer = errno == ESRCH ? -1 : ptrace_stop_tracer_of(self->pick.tid);
    if (tracer >= 0)
        outbox_count(self->box, tracer ? TALLY_DEBUGGED : TALLY_DENIED, 1);
}

static void interpret(blind_holder *self, uint64_t since, struct link *ret) {
    const struct lookahead_settings *settings = self->settings;
    struct link_request request = {
        .pid = self->pick.pid,
        .max_branches = settings->depth,
        .deadline = since + (uint64_t)((double)settings->max_pause * (1 - ENDING_PART)),
        .access_period = settings->access_period,
        .stack_bytes = INTERPRETER_MAX_STACK,
    };
    uint64_t start = monotonic_ns();
    interpreter_run(self->interpreter, &request, ret);
    outbox_count(self->box, TALLY_INTERPRETING, monotonic_ns() - start);
}

// It runs on a thread of its own, whose end lets go of the program in every awkward case.
static void *stop_and_trace(void *argument) {
    blind_holder *self = argument;
    priority_raise();
    struct ptrace_stop stop;
    if (!ptrace_stop_attach(&stop, self->pick.tid)) {
        count_failure_to_attach(self);
        return NULL;
    }
    enum ptrace_stop_result result = ptrace_stop_wait(&stop, &self->is_stopping);
    if (result == PTRACE_STOP_GONE)
        return NULL;

    uint64_t since = monotonic_ns();
    enum capture_result captured = interpreter_load_stopped(self->interpreter, stop.tid);
    if (captured == CAPTURE_IN_SYSTEM_CALL) {
        outbox_count(self->box, TALLY_IN_SYSTEM_CALL, 1);
        outbox_count(self->box, TALLY_RESTARTED, ptrace_stop_restart_system_call(&stop));
    }
    outbox_count(self->box, TALLY_FOREIGN, captured == CAPTURE_FOREIGN);
    struct link link;
    bool is_traced = result == PTRACE_STOP_HELD && captured == CAPTURE_OK;
    if (is_traced)
        interpret(self, since, &link);
    // The thread may take our CPU inside the call that lets it go, so the clock is read first.
    uint64_t pause = monotonic_ns() - since;
    if (ptrace_stop_release(&stop) && is_traced)
        put_trace(self, &link, since);
    outbox_count_pause(self->box, pause);
    self->balance -= (double)MAX(pause, thread_cpu_ns());
    return NULL;
}

static void trace_pick(blind_holder *self) {
    if (outbox_is_full(self->box)) {
        outbox_count(self->box, TALLY_BACKLOG, 1);
    } else if (child_signal_could_interrupt(self->pick.pid, self->pick.tid)) {
        outbox_count(self->box, TALLY_PARENT, 1);
    } else if (suspension_defer()) {
        GThread *tracer;
        fdotap_error_free(thread_start("fdotap-tracer", stop_and_trace, self, &tracer));
        if (tracer)
            g_thread_join(tracer);
        outbox_count(self->box, TALLY_NO_RESOURCES, !tracer);
        suspension_allow();
    }
}

// False if it is time to stop.
static bool rest(blind_holder *self, double nanoseconds) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&self->lock);
    if (!self->is_stopping)
        g_cond_wait_until(&self->stopping, &self->lock,
                          g_get_monotonic_time() + (gint64)(nanoseconds / 1000));
    return !self->is_stopping;
}

static void *run(void *argument) {
    blind_holder *self = argument;
    double share = self->settings->share * SPENT_PART,
           max_pause = (double)self->settings->max_pause;
    for (double gap = SHORTEST_ROUND_NS; rest(self, gap);) {
        uint64_t start = thread_cpu_ns();
        self->pick = survey_take(self->threads);
        double reading = (double)(thread_cpu_ns() - start);
        outbox_count(self->box, TALLY_CPU_TIME, self->pick.cpu_time);
        self->unsampled += self->pick.cpu_time;
        self->balance = MIN(self->balance + (double)self->pick.cpu_time * share, 2 * max_pause);
        if (self->pick.tid && self->balance > 0)
            trace_pick(self);
        gap = CLAMP(-self->balance / share / 2, SHORTEST_ROUND_NS, LONGEST_ROUND_NS);
        gap = MAX(gap, reading / READING_PART) * g_random_double_range(0.75, 1.25);
    }
    return NULL;
}

fdotap_error *blind_holder_start(const struct lookahead_settings *settings,
                                 const struct target *watched, outbox *box, snapshots *processes,
                                 blind_holder **ret) {
    TRY(ptrace_stop_probe());
    blind_holder *self = g_new0(blind_holder, 1);
    self->settings = settings;
    self->box = box;
    self->processes = processes;
    self->threads = survey_new(watched, box, processes);
    self->interpreter = interpreter_new();
    suspension_guard_begin();
    fdotap_error *err = thread_start("fdotap-blind", run, self, &self->thread);
    if (err)
        blind_holder_stop(self);
    else
        *ret = self;
    return err;
}

void blind_holder_stop(blind_holder *self) {
    g_mutex_lock(&self->lock);
    self->is_stopping = true;
    g_cond_signal(&self->stopping);
    g_mutex_unlock(&self->lock);
    if (self->thread)
        g_thread_join(self->thread);
    suspension_guard_end();
    interpreter_free(self->interpreter);
    survey_free(self->threads);
    g_free(self);
}
