// The holder for when perf events are denied. All that it knows comes from /proc: which processes
// there are, what they have mapped, how long each thread has run, and whether it is runnable. That
// does not say whether it is in user code, so a stop may land in a system call.
#include "collector/lookahead/holder.h"

#include "collector/aggregate/ordering.h"
#include "collector/source.h"
#include "collector/system/procfs.h"

#define SHORTEST_ROUND_NS UINT64_C(2000000)
#define LONGEST_ROUND_NS UINT64_C(20000000)
// Rounds are spaced so that reading /proc takes at most this part of a CPU.
#define READING_PART 0.1
#define MOST_WAITING_BYTES (64 << 20)

struct known_thread {
    uint64_t round, cpu_time;
};

struct known_process {
    uint64_t round;
    struct procfs_stat described; // As it was when its mappings were last reported.
};

struct candidate {
    pid_t pid, tid;
};

struct blind_holder {
    struct holder base;
    const struct target *watched;
    struct purse purse;
    uint64_t round;
    GHashTable *threads, *processes; // By id.

    // Events pass from `found` on our thread, through `waiting`, to `forward` on the loop's.
    struct event_sink found, forward, *destination;
    GMutex lock;
    ordering *waiting;
};

#define HOLDER_OF(pointer, member)                                                                 \
    ((struct blind_holder *)((char *)(pointer) - offsetof(struct blind_holder, member)))

static bool is_same_program(const struct procfs_stat *a, const struct procfs_stat *b) {
    return a->code_start == b->code_start && a->stack_start == b->stack_start;
}

static void *find_or_add(GHashTable *table, pid_t id, size_t size) {
    void *value = g_hash_table_lookup(table, GINT_TO_POINTER(id));
    if (!value)
        g_hash_table_insert(table, GINT_TO_POINTER(id), value = g_malloc0(size));
    return value;
}

static void take_found(struct event_sink *sink, const struct event *event) {
    struct blind_holder *holder = HOLDER_OF(sink, found);
    if (event->tid != event->pid) // We report no exits of threads, so none of their starts.
        return;
    selection_observe(holder->base.tracer->selection, event);
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holder->lock);
    emit(ordering_sink(holder->waiting), event);
}

static void take_forward(struct event_sink *sink, const struct event *event) {
    struct event_sink *destination = HOLDER_OF(sink, forward)->destination;
    if (destination)
        emit(destination, event);
}

static void describe(struct blind_holder *holder, pid_t pid, struct known_process *process,
                     const struct procfs_stat *state) {
    process->described = *state;
    procfs_describe(pid, monotonic_ns(), holder->base.tracer->settings.access_period,
                    &holder->found);
}

// Credits the process's threads. Each runnable one may replace `pick`, so that all are as likely.
static void survey_process(struct blind_holder *holder, pid_t pid, struct candidate *pick,
                           int *candidates) {
    struct tracer *tracer = holder->base.tracer;
    struct known_process *process = find_or_add(holder->processes, pid, sizeof *process);
    process->round = holder->round;
    g_autoptr(GArray) tids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    procfs_add_threads(pid, tids);

    for (unsigned i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        struct procfs_stat state;
        if (!procfs_read_stat(pid, tid, &state) || !state.memory_size)
            continue;
        if (!is_same_program(&state, &process->described))
            describe(holder, pid, process, &state);

        struct known_thread *thread = find_or_add(holder->threads, tid, sizeof *thread);
        // What a thread ran before the first round is not ours to spend.
        uint64_t ran = holder->round > 1 && state.cpu_time > thread->cpu_time
                           ? state.cpu_time - thread->cpu_time
                           : 0;
        *thread = (struct known_thread){holder->round, state.cpu_time};
        if (ran && state.memory_size != process->described.memory_size &&
            !selection_includes(tracer->selection, pid))
            describe(holder, pid, process, &state); // It may have loaded a binary that is named.
        if (!selection_includes(tracer->selection, pid))
            continue;
        tracer_earn(tracer, &holder->purse, tid, ran, monotonic_ns());
        if (state.is_runnable && !budget_is_in_debt(tracer->budget, tid) &&
            g_random_int_range(0, ++*candidates) == 0)
            *pick = (struct candidate){pid, tid};
    }
}

static gboolean thread_has_ended(void *tid, void *thread, void *holder) {
    return ((struct known_thread *)thread)->round != ((struct blind_holder *)holder)->round;
}

static gboolean process_has_ended(void *pid, void *process, void *argument) {
    struct blind_holder *holder = argument;
    if (((struct known_process *)process)->round == holder->round)
        return FALSE;
    uint32_t id = GPOINTER_TO_UINT(pid);
    emit(&holder->found, &(struct event){EVENT_EXIT, id, id, monotonic_ns()});
    return TRUE;
}

static struct candidate survey(struct blind_holder *holder) {
    struct candidate pick = {0};
    int candidates = 0;
    holder->round++;
    g_autoptr(GArray) pids = target_processes(holder->watched);
    for (unsigned i = 0; i < pids->len; i++)
        survey_process(holder, g_array_index(pids, pid_t, i), &pick, &candidates);
    g_hash_table_foreach_remove(holder->threads, thread_has_ended, holder);
    g_hash_table_foreach_remove(holder->processes, process_has_ended, holder);
    return pick;
}

// An exec since the mappings were read would have the trace counted for the wrong binary.
static bool runs_described_program(const struct attempt *attempt) {
    const struct known_process *process = attempt->context;
    struct procfs_stat state;
    return procfs_read_stat(attempt->pid, attempt->tid, &state) &&
           is_same_program(&state, &process->described);
}

static bool trace(struct blind_holder *holder, struct candidate pick) {
    struct known_process *process =
        g_hash_table_lookup(holder->processes, GINT_TO_POINTER(pick.pid));
    struct procfs_stat state;
    if (procfs_read_stat(pick.pid, pick.tid, &state) &&
        state.memory_size != process->described.memory_size)
        describe(holder, pick.pid, process, &state);
    if (!procfs_read_stat(pick.pid, pick.tid, &state) || !state.is_runnable)
        return true;
    struct attempt attempt = {
        .pid = pick.pid,
        .tid = pick.tid,
        .since = monotonic_ns(),
        .purse = &holder->purse,
        .is_wanted = runs_described_program,
        .context = process,
    };
    return tracer_take(holder->base.tracer, &attempt);
}

static void run(struct holder *base) {
    struct blind_holder *holder = (struct blind_holder *)base;
    const struct budget *budget = base->tracer->budget;
    holder_raise_priority();
    for (uint64_t sleep = SHORTEST_ROUND_NS; holder_wait(base, -1, sleep);) {
        uint64_t start = thread_cpu_ns();
        struct candidate pick = survey(holder);
        double reading = (double)(thread_cpu_ns() - start);
        if (pick.tid && !budget_shortfall(budget, &holder->purse) && !trace(holder, pick))
            return;
        sleep = budget_shortfall(budget, &holder->purse) / 2;
        sleep = CLAMP(sleep, SHORTEST_ROUND_NS, LONGEST_ROUND_NS);
        sleep = (uint64_t)(MAX((double)sleep, reading / READING_PART) *
                           g_random_double_range(0.75, 1.25));
    }
}

static void drain(struct holder *base, struct event_sink *sink) {
    struct blind_holder *holder = (struct blind_holder *)base;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&holder->lock);
    holder->destination = sink;
    ordering_flush(holder->waiting);
    holder->destination = NULL;
}

static void destroy(struct holder *base) {
    struct blind_holder *holder = (struct blind_holder *)base;
    ordering_free(holder->waiting);
    g_mutex_clear(&holder->lock);
    g_hash_table_unref(holder->threads);
    g_hash_table_unref(holder->processes);
    g_free(holder);
}

struct holder *blind_holder_new(struct tracer *tracer, const struct target *watched) {
    struct blind_holder *holder = g_new(struct blind_holder, 1);
    *holder = (struct blind_holder){
        .base = {.run = run, .drain = drain, .destroy = destroy, .tracer = tracer},
        .watched = watched,
        .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .found = {take_found},
        .forward = {take_forward},
        .waiting = ordering_new(&holder->forward, MOST_WAITING_BYTES),
    };
    g_mutex_init(&holder->lock);
    return &holder->base;
}
