#include "collector/lookahead/holding/chain.h"

#include "collector/lookahead/holding/weights.h"
#include "core/clock.h"

#include <errno.h>

enum {
    LEASE_NS = 40000000, // Of the thread's CPU time, for all the links of a chain.
    SHORT_TIMER_NS = 50000,
    // A timer that has not fired this long after its time has passed it by.
    LATE_TIMER_NS = 1000000,
    MOST_MISSES = 8, // At one breakpoint. Then a timer is tried.
    MOST_SPINS = 4,
    LATER_STACK_BYTES = 16 << 10,
    MOST_STACK_BYTES = 512 << 10, // With this much copied, a trace takes the stack no more.
    MOST_LINKS = 2048,
    SHORT_LINK_NS = 400000,
    SHORT_LINKS = 500, // After an escape.
    LAZY_WAIT_NS = 3000,
    ENDING_NS = 40000, // What is kept of a pause for the end of a link, beside a part of it.
    // A trace that is cut short is weighed up, but no more than this.
    GREATEST_SCALE = 8,
};
#define ENDING_PART 0.08
#define SOFT_PART 0.7

static const struct branch_entry gap;

static void renew_mappings_key(struct chain *chain) {
    chain->mappings_key = ++chain->context->mappings_keys;
}

static void lose_sight(struct chain *chain) {
    renew_mappings_key(chain);
    chain->has_lost_stack = true;
}

int chain_open(struct chain *chain, struct chain_context *context, const struct assignment *task) {
    *chain = (struct chain){.context = context, .outcome.left = *task, .needs_arming = true};
    chain->outcome.left.delay = MAX(task->delay, 2 * SHORT_TIMER_NS);
    chain->outcome.has_begun = task->is_remainder;
    renew_mappings_key(chain);
    return tap_open(&chain->tap, task->tid, task->delay * task->moments + LEASE_NS);
}

// With `is_all`, the branches so far stand for the whole of the assignment.
static void hand_on(struct chain *chain, bool is_all) {
    struct assignment *left = &chain->outcome.left;
    struct trace *trace = g_steal_pointer(&chain->trace);
    if (!trace)
        return;
    // A trace may be too short to stand for its whole assignment, but not one that --depth ended.
    bool is_deep = chain->outcome.branches >= chain->context->settings->depth;
    double part = (double)(chain->work * (is_all ? GREATEST_SCALE : 1)) / (double)left->work;
    uint64_t cpu_time = (uint64_t)((double)left->stands_for * (is_deep ? 1 : MIN(part, 1)));
    trace_weigh(trace, cpu_time, chain->work, chain->context->settings->access_period);
    if (!chain->context->settings->access_period)
        trace->event.time = monotonic_ns();
    outbox_put_trace(chain->context->box, trace);
    left->stands_for -= cpu_time;
    left->work -= MIN(chain->work, left->work);
    chain->branches = chain->work = 0;
    chain->has_joint = false;
}

static void end(struct chain *chain, enum outcome_kind kind) {
    chain->outcome.kind = kind;
    chain->has_ended = true;
    chain->needs_arming = false;
}

static void end_trace(struct chain *chain, enum outcome_kind kind, const char *reason,
                      const char *detail, bool is_complete) {
    if (chain->outcome.branches)
        outbox_count_trace(chain->context->box, reason, detail, is_complete);
    hand_on(chain, kind == OUTCOME_TRACED);
    end(chain, kind);
}

static void end_at_stop(struct chain *chain, enum link_stop stop, const char *detail) {
    end_trace(chain, OUTCOME_TRACED, link_stop_name(stop), detail, stop <= STOP_SYSTEM_CALL);
}

static void end_at_exit(struct chain *chain) {
    end_trace(chain, OUTCOME_EXITED, "exit", NULL, true);
}

static void end_as_lost(struct chain *chain) {
    end_trace(chain, OUTCOME_TRACED, "lost", NULL, false);
}

static void end_in_kernel(struct chain *chain) {
    outbox_count(chain->context->box, TALLY_IN_KERNEL, chain->outcome.left.moments);
    chain->outcome.left.moments = 0;
    chain->outcome.has_begun = true;
    end(chain, OUTCOME_IN_KERNEL);
}

static void refuse(struct chain *chain, enum tally why) {
    outbox_count(chain->context->box, why, 1);
    end_trace(chain, OUTCOME_PASSED_OVER, "refused", NULL, false);
}

// The thread runs unseen until the timer, and may change its mappings meanwhile.
static void go_on_by_timer(struct chain *chain) {
    chain->meeting = (struct meeting){0};
    chain->wanted_stack = 0;
    chain->misses = 0;
    chain->joint = gap;
    chain->has_joint = true;
    chain->needs_arming = true;
    lose_sight(chain);
}

// The next pass through the same place, in the same frame, continues the chain about as well.
static void try_again(struct chain *chain, uint64_t stack_pointer) {
    if (!chain->meeting.address || ++chain->misses > MOST_MISSES) {
        go_on_by_timer(chain);
        return;
    }
    chain->meeting.passes = 0;
    chain->wanted_stack = chain->wanted_stack ?: stack_pointer;
    chain->needs_arming = true;
    lose_sight(chain);
}

static void forget_program(struct chain *chain) {
    hand_on(chain, false);
    g_clear_pointer(&chain->snapshot, snapshot_unref);
    snapshots_forget(chain->context->processes, chain->outcome.left.pid);
    chain->facts = (struct thread_facts){0};
    chain->outcome.left.has_initial_float_modes = false;
    renew_mappings_key(chain);
}

// False if the chain has ended.
static bool find_snapshot(struct chain *chain) {
    const struct chain_context *context = chain->context;
    pid_t pid = chain->outcome.left.pid;
    if (chain->snapshot ||
        !(context->settings->reports_processes || context->settings->is_filtered))
        return true;
    chain->snapshot =
        snapshots_find(context->processes, pid) ?: snapshots_take(context->processes, pid);
    if (!chain->snapshot)
        refuse(chain, TALLY_DENIED);
    else if (!chain->snapshot->is_wanted)
        end_trace(chain, OUTCOME_PASSED_OVER, "filtered", NULL, false);
    return !chain->has_ended;
}

// False if the link ran code that cannot be attributed. The chain has then ended.
static bool explain(struct chain *chain, const struct link *link) {
    const struct lookahead_settings *settings = chain->context->settings;
    snapshots *processes = chain->context->processes;
    pid_t pid = chain->outcome.left.pid;
    if (!settings->reports_processes ||
        snapshot_explains(chain->snapshot, link, settings->access_period))
        return true;
    chain->outcome.left.has_initial_float_modes = false; // It may have loaded a library.
    // A process with very many mappings is read between traces, when nothing is held.
    if (chain->snapshot->cost > settings->max_pause / 2) {
        snapshots_forget(processes, pid);
    } else {
        hand_on(chain, false);
        snapshot_unref(chain->snapshot);
        chain->snapshot = snapshots_take(processes, pid);
    }
    if (chain->snapshot && snapshot_explains(chain->snapshot, link, false))
        return true;
    end_as_lost(chain);
    return false;
}

// Each branch is work too.
static size_t branches_left(const struct chain *chain) {
    return MIN(chain->context->settings->depth - chain->outcome.branches,
               chain->outcome.left.work - chain->work);
}

static void add_link(struct chain *chain, const struct link *link) {
    const struct assignment *left = &chain->outcome.left;
    if (!link->branch_count && !link->access_count)
        return;
    if (!chain->trace) {
        size_t most =
            chain->context->settings->access_period ? link->branch_count : branches_left(chain);
        size_t capacity = most + MIN(most, MOST_LINKS);
        chain->trace = outbox_begin_trace(chain->context->box, left->pid, left->tid, capacity,
                                          snapshot_ref(chain->snapshot));
    }
    if (chain->has_joint && (chain->branches || chain->joint.to))
        trace_add_entry(chain->trace, chain->joint);
    chain->has_joint = false;
    trace_add_link(chain->trace, link);
    chain->has_lost_stack &= !link->stack;
    chain->trace->event.time = chain->held_since;
    chain->branches += link->branch_count;
    chain->outcome.branches += link->branch_count;
}

static bool is_budget(enum link_stop stop) {
    return stop <= STOP_MEMORY_BUDGET;
}

// Plans what follows a link, after adding it.
static void go_on(struct chain *chain, const struct link *link, const struct meeting *meeting) {
    const struct assignment *left = &chain->outcome.left;
    if (chain->work >= left->work || !branches_left(chain)) {
        end_at_stop(chain, STOP_BRANCH_BUDGET, NULL);
        return;
    }
    if (++chain->links == MOST_LINKS) {
        end_at_stop(chain, STOP_DEADLINE, NULL);
        return;
    }
    // A thread that got away from a long link has most likely passed its end for good.
    bool is_gone = link->stop == STOP_ESCAPED && link->work * GREATEST_SCALE >= left->work;
    if (is_gone || (!meeting && is_budget(link->stop)) ||
        (link->stop == STOP_SPIN && ++chain->spins > MOST_SPINS)) {
        end_at_stop(chain, link->stop, link->stop_detail);
        return;
    }
    // An access must reach the loop before its block is freed.
    if (chain->context->settings->access_period)
        hand_on(chain, false);
    if (link->effect == CALL_EXECUTES)
        forget_program(chain);
    if (!meeting) {
        go_on_by_timer(chain);
        return;
    }
    chain->meeting = *meeting;
    chain->wanted_stack = 0;
    chain->misses = 0;
    chain->needs_arming = true;
    if (link->is_in_vdso) { // Its return is a branch too, from an address that we do not see.
        chain->joint = (struct branch_entry){.to = meeting->address};
        chain->has_joint = true;
    }
    if (link->effect == CALL_CHANGES_MAPPINGS)
        renew_mappings_key(chain);
}

static bool has_escaped(void *tap) {
    return tap_has_run(tap);
}

// Only calling contexts need the later copies, and they can do without the outer frames.
static uint32_t stack_bytes(const struct chain *chain) {
    if (!chain->trace)
        return INTERPRETER_MAX_STACK;
    bool has_room = chain->trace->event.sample.stack_copy_bytes < MOST_STACK_BYTES;
    return chain->has_lost_stack && has_room ? LATER_STACK_BYTES : 0;
}

// An idle CPU takes over a thread that has waited for half a millisecond. So where one has done
// that lately, links are kept shorter.
static uint64_t soft_pause(const struct chain_context *context) {
    uint64_t pause = (uint64_t)((double)context->settings->max_pause * SOFT_PART);
    return context->short_links > 0 ? MIN(pause, SHORT_LINK_NS) : pause;
}

static void note_escape(struct chain_context *context, const struct link *link) {
    if (link->stop == STOP_ESCAPED)
        context->short_links = SHORT_LINKS;
    else if (context->short_links > 0 && link->stop == STOP_DEADLINE)
        context->short_links--;
}

static void interpret(struct chain *chain, struct interpreter *interpreter, struct link *ret) {
    const struct lookahead_settings *settings = chain->context->settings;
    uint64_t ending = ENDING_NS + (uint64_t)((double)settings->max_pause * ENDING_PART);
    // On a slow machine much of the pause may be gone already, yet a link has to get somewhere.
    uint64_t start = monotonic_ns(), earliest_end = start + settings->max_pause / 4;
    struct link_request request = {
        .pid = chain->outcome.left.pid,
        .max_branches = branches_left(chain),
        .max_work = chain->outcome.left.work - chain->work,
        .deadline = MAX(chain->held_since + settings->max_pause - ending, earliest_end),
        .soft_deadline = chain->held_since + soft_pause(chain->context),
        .access_period = settings->access_period,
        .mappings_key = chain->mappings_key,
        .follows_last_run = chain->is_whole,
        .has_initial_float_modes = chain->outcome.left.has_initial_float_modes,
        .stack_bytes = stack_bytes(chain),
        .has_escaped = has_escaped,
        .context = &chain->tap,
    };
    interpreter_run(interpreter, &request, ret);
    note_escape(chain->context, ret);
    outbox_count(chain->context->box, TALLY_INTERPRETING, monotonic_ns() - start);
}

static void run_link(struct chain *chain, const struct tap_news *news,
                     struct interpreter *interpreter) {
    chain->held_since = news->time;
    if (!interpreter_load_sample(interpreter, chain->tap.tid, &news->registers,
                                 chain->meeting.address, &chain->facts)) {
        refuse(chain, TALLY_FOREIGN);
        return;
    }
    if (!find_snapshot(chain))
        return;
    struct link link;
    interpret(chain, interpreter, &link);
    struct meeting meeting;
    bool has_meeting = link.stop != STOP_BRANCH_BUDGET && link_find_meeting(&link, &meeting);
    outbox_count_link(chain->context->box, &link);
    chain->is_whole = !link.is_cut;
    chain->new_pages += link.new_pages;
    if (link.is_refused) {
        refuse(chain, TALLY_DENIED);
    } else if (link.stop == STOP_FAULT) {
        end_at_stop(chain, STOP_FAULT, NULL);
    } else if (!has_meeting && !link.branch_count &&
               (link.stop == STOP_ESCAPED || link.stop == STOP_DEADLINE)) {
        try_again(chain, registers_stack_pointer(&news->registers));
    } else if (explain(chain, &link)) {
        add_link(chain, &link);
        chain->work += link.work;
        chain->outcome.work += link.work;
        go_on(chain, &link, has_meeting ? &meeting : NULL);
    }
}

// The scheduler's clock stands still between a wake-up that preempts and its switch, so such a one
// shows no wait at all. With lazy preemption it always shows a short one.
static bool preempted_at_once(struct chain_context *context, uint64_t wait) {
    if (!wait)
        context->has_seen_no_wait = true;
    return wait <= (context->has_seen_no_wait ? 0 : LAZY_WAIT_NS);
}

// The thread is where its sample says only if our wake-up took its CPU before it ran again.
static bool is_held(const struct chain *chain, const struct tap_news *news,
                    const struct wakeup *wakeup) {
    bool is_here = news->cpu == wakeup->cpu;
    bool could_wake_us = news->time >= wakeup->listening_since && news->time <= wakeup->time;
    if (is_here && could_wake_us && chain->tap.is_preempted &&
        preempted_at_once(chain->context, wakeup->wait))
        return true;
    outbox_count(chain->context->box, is_here ? TALLY_NOT_PREEMPTED : TALLY_OTHER_CPU, 1);
    return false;
}

static void take_sample(struct chain *chain, const struct tap_news *news,
                        const struct wakeup *wakeup, struct interpreter *interpreter) {
    chain->traps += news->samples + chain->meeting.passes;
    if (!chain->outcome.has_begun) {
        // A timer that finds the thread in the kernel goes on to the next moment.
        uint64_t moments = MAX(news->count / chain->outcome.left.delay, 1);
        if (moments > chain->outcome.left.moments) {
            end_in_kernel(chain);
            return;
        }
        outbox_count(chain->context->box, TALLY_IN_KERNEL, moments - 1);
        chain->outcome.left.moments -= moments;
    }
    chain->outcome.has_begun = true;
    if (news->samples > 1) // We missed the first.
        lose_sight(chain);
    uint64_t stack_pointer = registers_stack_pointer(&news->registers);
    bool is_other_frame = chain->wanted_stack && stack_pointer != chain->wanted_stack;
    if (outbox_is_full(chain->context->box)) {
        outbox_count(chain->context->box, TALLY_BACKLOG, 1);
        end_as_lost(chain);
    } else if (is_other_frame || !is_held(chain, news, wakeup) || !interpreter) {
        try_again(chain, stack_pointer);
    } else {
        run_link(chain, news, interpreter);
    }
}

void chain_step(struct chain *chain, const struct wakeup *wakeup, struct interpreter *interpreter) {
    g_assert(!chain->has_ended);
    chain->held_since = 0;
    struct tap_news news;
    tap_read(&chain->tap, &news);
    if (news.has_executed)
        forget_program(chain);
    if (wakeup->has_hung_up)
        end_at_exit(chain);
    else if (news.has_expired && !news.samples && !chain->outcome.has_begun)
        end_in_kernel(chain);
    else if (news.has_expired)
        end_as_lost(chain);
    else if (chain->outcome.has_begun && chain->outcome.cost > chain->outcome.left.most_cost)
        end_at_stop(chain, STOP_DEADLINE, NULL);
    else if (news.samples)
        take_sample(chain, &news, wakeup, interpreter);

    if (chain->needs_arming && tap_has_run(&chain->tap)) {
        // It is somewhere else by now, so early hits cannot be counted on.
        tap_read(&chain->tap, &news);
        chain->meeting.passes = 0;
        lose_sight(chain);
        if (news.has_executed)
            forget_program(chain);
        if (news.has_expired)
            end_as_lost(chain);
    }
}

void chain_arm(struct chain *chain) {
    if (!chain->needs_arming)
        return;
    int errnum = 0;
    if (chain->meeting.address && (errnum = tap_set_breakpoint(&chain->tap, chain->meeting)) &&
        errnum != ESRCH) {
        outbox_count(chain->context->box, TALLY_NO_BREAKPOINT, 1);
        go_on_by_timer(chain);
    }
    if (!chain->meeting.address) {
        uint64_t soon = g_random_int_range(SHORT_TIMER_NS, 2 * SHORT_TIMER_NS);
        errnum =
            tap_set_timer(&chain->tap, chain->outcome.has_begun ? soon : chain->outcome.left.delay);
    }
    chain->needs_arming = false;
    if (tap_has_run(&chain->tap)) // It may have passed the place before the trigger was there.
        lose_sight(chain);
    if (errnum == ESRCH)
        end_at_exit(chain);
    else if (errnum)
        refuse(chain, errnum == EACCES ? TALLY_DENIED : TALLY_NO_RESOURCES);
}

uint64_t chain_time_to_start(struct chain *chain) {
    if (chain->has_ended || chain->outcome.has_begun)
        return 0;
    uint64_t count = tap_timer_count(&chain->tap);
    uint64_t latest = chain->outcome.left.delay * chain->outcome.left.moments + LATE_TIMER_NS;
    if (count < latest)
        return latest - count;
    // A sample that its holder has yet to take stops the count, so this one never came.
    struct tap_news news;
    tap_read(&chain->tap, &news); // For its switches.
    chain->traps++;
    end_in_kernel(chain);
    return 0;
}

void chain_close(struct chain *chain) {
    if (!chain->has_ended)
        end_trace(chain, OUTCOME_PASSED_OVER, "recording_ended", NULL, false);
    if (chain->tap.cpu >= 0)
        chain->outcome.left.cpu = chain->tap.cpu;
    snapshot_unref(chain->snapshot);
    tap_close(&chain->tap);
}
