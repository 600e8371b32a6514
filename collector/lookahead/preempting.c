// The holder of one CPU. It is pinned there, so the wake-up from a timer sample takes the CPU from
// the sampled thread before that runs another instruction. The thread is then known to be in user
// code for as long as no ring shows it getting a CPU again, and only then is it stopped.
#include "collector/lookahead/holder.h"

#include "collector/lookahead/switches.h"
#include "collector/source.h"

// The longest from a sample to the switch that it causes. At real-time priority nothing can come
// between them. Otherwise the wake-up may fail to preempt, and a later switch find the thread in a
// system call, so only the time of the interrupt itself is allowed.
#define REAL_TIME_GAP_NS 200000
#define ORDINARY_GAP_NS 30000
// A thread that has waited longer than this was not waiting for us alone.
#define STALE_NS 100000
// CPU time goes uncounted if the ring laps us while we sleep.
#define LONGEST_SLEEP_NS UINT64_C(50000000)

struct preempting_holder {
    struct holder base;
    const event_set *rings;
    struct switch_reader reader;
    struct event_sink names;
    struct purse purse;
};

#define HOLDER_OF(pointer, member)                                                                 \
    ((struct preempting_holder *)((char *)(pointer) - offsetof(struct preempting_holder, member)))

static void thread_ran(struct switch_reader *reader, pid_t pid, pid_t tid, uint64_t ns,
                       uint64_t until) {
    struct preempting_holder *holder = HOLDER_OF(reader, reader);
    if (selection_includes(holder->base.tracer->selection, pid))
        tracer_earn(holder->base.tracer, &holder->purse, tid, ns, until);
}

// The loop would tell of an exec too, but maybe only after we have held the new program.
static void take_name(struct event_sink *sink, const struct event *event) {
    selection_observe(HOLDER_OF(sink, names)->base.tracer->selection, event);
}

static uint64_t last_ran(const struct attempt *attempt) {
    const struct preempting_holder *holder = attempt->context;
    return switches_last_in(holder->rings, attempt->tid, attempt->since);
}

static void pin_to(int cpu) {
    cpu_set_t *set = CPU_ALLOC(cpu + 1);
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    CPU_ZERO_S(size, set);
    CPU_SET_S(cpu, size, set);
    sched_setaffinity(0, size, set);
    CPU_FREE(set);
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
    uint64_t longest_gap = holder_raise_priority() ? REAL_TIME_GAP_NS : ORDINARY_GAP_NS;

    for (;;) {
        // Waking for each sample would cost the program more than sleeping until one is due.
        uint64_t sleep = budget_shortfall(tracer->budget, &holder->purse);
        if (sleep > holder->rings->attr.sample_period &&
            !holder_wait(base, -1, MIN(sleep, LONGEST_SLEEP_NS)))
            return;
        uint64_t listening = monotonic_ns();
        if (!holder_wait(base, ring->fd, 0))
            return;

        struct preemption sample;
        enum ring_ending ending = switches_read(&holder->reader, &sample);
        if (ending == ENDS_WITHOUT_SAMPLE || sample.sampled < listening || !is_due(holder, &sample))
            continue;
        if (ending != ENDS_IN_PREEMPTION || sched_getcpu() != ring->cpu ||
            sample.switched_out - sample.sampled > longest_gap ||
            monotonic_ns() - sample.switched_out > STALE_NS) {
            tracer->tallies[TALLY_NOT_PREEMPTED]++;
            continue;
        }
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

struct holder *preempting_holder_new(struct tracer *tracer, const event_set *rings, size_t index) {
    struct preempting_holder *holder = g_new(struct preempting_holder, 1);
    *holder = (struct preempting_holder){
        .base = {.run = run, .destroy = destroy, .tracer = tracer},
        .rings = rings,
        .reader = {&rings->rings[index], thread_ran, &holder->names},
        .names = {take_name},
    };
    return &holder->base;
}
