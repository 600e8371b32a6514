// The holder of one CPU. It is pinned there, so the wake-up from a timer sample takes the CPU from
// the sampled thread before that runs another instruction. The thread is then known to be in user
// code for as long as no ring shows it getting a CPU again, and only then is it stopped.
#include "collector/lookahead/holder.h"

#include "collector/lookahead/switches.h"
#include "collector/lookahead/windows.h"
#include "collector/source.h"
#include "core/fd.h"

#include <fcntl.h>

// The longest from a sample to its switch: if the wake-up is known to have preempted at once, and
// if this is the only evidence of that.
#define LONGEST_GAP_NS 200000
#define CONVINCING_GAP_NS 30000
// A thread that has waited longer than this was not waiting for us alone.
#define STALE_NS 100000
// CPU time goes uncounted if the ring laps us while we sleep.
#define LONGEST_SLEEP_NS UINT64_C(50000000)

struct preempting_holder {
    struct holder base;
    const event_set *rings;
    struct windows *windows;
    struct switch_reader reader;
    struct event_sink names;
    struct purse purse;
    uint64_t tick;
    uint64_t sampled;     // The time of the sample in hand.
    double instant_share; // Of recent quick preemptions, those for which we waited no time at all.
};

#define HOLDER_OF(pointer, member)                                                                 \
    ((struct preempting_holder *)((char *)(pointer) - offsetof(struct preempting_holder, member)))

static void thread_ran(struct switch_reader *reader, pid_t pid, pid_t tid, uint64_t ns,
                       uint64_t until) {
    struct preempting_holder *holder = HOLDER_OF(reader, reader);
    if (selection_includes(holder->base.tracer->selection, pid))
        tracer_earn(holder->base.tracer, &holder->purse, tid,
                    windows_weigh(holder->windows, ns, until), until);
}

// The loop would tell of an exec too, but maybe only after we have held the new program.
static void take_name(struct event_sink *sink, const struct event *event) {
    selection_observe(HOLDER_OF(sink, names)->base.tracer->selection, event);
}

static uint64_t last_ran(const struct attempt *attempt) {
    const struct preempting_holder *holder = attempt->context;
    uint64_t last = switches_last_in(holder->rings, attempt->tid, attempt->since);
    return windows_cover(holder->windows, holder->sampled) ? last : UINT64_MAX;
}

static void pin_to(int cpu) {
    cpu_set_t *set = CPU_ALLOC(cpu + 1);
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    CPU_ZERO_S(size, set);
    CPU_SET_S(cpu, size, set);
    sched_setaffinity(0, size, set);
    CPU_FREE(set);
}

// How long this thread has waited for a CPU in all, or 0 if the kernel does not say.
static uint64_t time_in_run_queue(int schedstat_fd) {
    char text[64] = "";
    bool is_read = schedstat_fd >= 0 && pread(schedstat_fd, text, sizeof text - 1, 0) > 0;
    const char *second_field = is_read ? strchr(text, ' ') : NULL;
    return second_field ? g_ascii_strtoull(second_field, NULL, 10) : 0;
}

// At ordinary priority our wake-up may fail to preempt, and a switch soon after find the thread in
// a system call. Most kernels tell the two apart: the scheduler's clock stands still between a
// wake-up that preempts and its switch, so our time in the run queue does not grow. Where it always
// grows, as with lazy preemption, or is not counted, a short gap has to do.
static bool was_at_once(struct preempting_holder *holder, uint64_t gap, uint64_t waited_before,
                        uint64_t waited_after) {
    bool is_instant = waited_after && waited_after == waited_before;
    if (gap > CONVINCING_GAP_NS)
        return is_instant;
    holder->instant_share += (is_instant - holder->instant_share) / 8;
    return is_instant || holder->instant_share < 0.25;
}

static bool is_due(struct preempting_holder *holder, const struct preemption *sample) {
    struct tracer *tracer = holder->base.tracer;
    return !budget_shortfall(tracer->budget, &holder->purse) &&
           selection_includes(tracer->selection, sample->pid) &&
           !budget_is_in_debt(tracer->budget, sample->tid);
}

static void run(struct holder *base) {
    struct preempting_holder *holder = (struct preempting_holder *)base;
    struct tracer *tracer = base->tracer;
    const struct ring *ring = holder->reader.ring;
    pin_to(ring->cpu); // It fails for a CPU outside our cpuset, whose samples are then skipped.
    bool is_real_time = holder_raise_priority();
    auto_fd int schedstat_fd =
        is_real_time ? -1 : open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);

    for (;;) {
        // Waking for each sample would cost the program more than sleeping until one is due.
        // But that could miss a whole window.
        uint64_t sleep = budget_shortfall(tracer->budget, &holder->purse);
        if (sleep > holder->tick && !windows_have_gaps(holder->windows) &&
            !holder_wait(base, -1, MIN(sleep, LONGEST_SLEEP_NS)))
            return;
        uint64_t waited = time_in_run_queue(schedstat_fd), listening = monotonic_ns();
        if (!holder_wait(base, ring->fd, 0))
            return;

        struct preemption sample;
        enum ring_ending ending = switches_read(&holder->reader, &sample);
        if (ending == ENDS_WITHOUT_SAMPLE || sample.sampled < listening || !is_due(holder, &sample))
            continue;
        uint64_t gap = sample.switched_out - sample.sampled;
        if (ending != ENDS_IN_PREEMPTION || sched_getcpu() != ring->cpu || gap > LONGEST_GAP_NS ||
            (!is_real_time && !was_at_once(holder, gap, waited, time_in_run_queue(schedstat_fd))) ||
            monotonic_ns() - sample.switched_out > STALE_NS) {
            tracer->tallies[TALLY_NOT_PREEMPTED]++;
            continue;
        }
        holder->sampled = sample.sampled;
        struct attempt attempt = {
            .pid = sample.pid,
            .tid = sample.tid,
            .since = sample.switched_out,
            .purse = &holder->purse,
            .last_ran = last_ran,
            .context = holder,
        };
        if (!tracer_take(tracer, &attempt))
            return;
    }
}

static void destroy(struct holder *holder) {
    g_free(holder);
}

struct holder *preempting_holder_new(struct tracer *tracer, const event_set *rings, size_t index,
                                     struct windows *windows) {
    struct preempting_holder *holder = g_new(struct preempting_holder, 1);
    *holder = (struct preempting_holder){
        .base = {.run = run, .destroy = destroy, .tracer = tracer},
        .rings = rings,
        .windows = windows,
        .reader = {&rings->rings[index], thread_ran, &holder->names},
        .names = {take_name},
        .tick = rings->attr.sample_period,
        .instant_share = 0.5,
    };
    return &holder->base;
}
