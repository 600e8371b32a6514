#include "collector/lookahead/pacing/pacer.h"

enum {
    NO_CHAIN = -1,
    NEAR_NS = 1500000, // A moment this near gets its timer at once.
    EARLY_NS = 500000, // A look comes this long before the moment could.
    CHEAP_TURNS = 48,  // A timer that stands for so many turns costs about as much as a look.
    SPURT = 4,         // A thread may suddenly be this many times as busy.
    LONGEST_WAIT_NS = 250000000,
    LONGEST_ARMED_WAIT_NS = 2000000000,
    // A trace may cost this many times what was planned, or else this many nanoseconds.
    COST_OVERRUN = 4,
    LEAST_MOST_COST = 2000000,
    MOST_REMAINDERS = 16,
    MOST_MOMENTS = 8,
};
#define MOMENTS_KEPT 0.95
#define GREATEST_SPURT 0.12 // The part of a CPU that a thread seldom adds to its recent peak.
#define PEAK_KEPT 0.9
#define LATE_LOOK 1.25

struct thread {
    pid_t pid, tid;
    double chance;
    bool is_newborn, is_dropped;
    struct costs costs;

    struct schedstat clock; // At the last look.
    uint64_t looked_at, next_look;
    bool has_rates;
    double usage, turns_per_ns; // Between the last two looks.
    double peak_usage;

    bool has_moment;
    uint64_t moment, interval_end, stands_for; // In its CPU time.
    int chain, cpu;
    double moments, user_moments; // Its recent ones, and those of them that were in user code.
    struct assignment task;       // As it was last given.
    struct spending spent;        // On this interval so far.
    uint64_t armed_wait, time_to_start;
};

struct pacer {
    struct pacer_world *world;
    struct budget *budget;
    GRand *random;
    GHashTable *threads; // By id.
    GQueue remainders;   // Of assignments whose threads exited.
};

pacer *pacer_new(struct pacer_world *world, struct budget *budget, GRand *random) {
    pacer *self = g_new(pacer, 1);
    *self = (pacer){.world = world,
                    .budget = budget,
                    .random = random,
                    .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return self;
}

void pacer_free(pacer *self) {
    if (!self)
        return;
    g_hash_table_unref(self->threads);
    g_queue_clear_full(&self->remainders, g_free);
    g_free(self);
}

size_t pacer_thread_count(const pacer *self) {
    return g_hash_table_size(self->threads);
}

static struct thread *find_thread(const pacer *self, pid_t tid) {
    return g_hash_table_lookup(self->threads, GINT_TO_POINTER(tid));
}

static struct thread *add_thread(pacer *self, pid_t pid, pid_t tid, uint64_t now) {
    struct thread *thread = g_new(struct thread, 1);
    *thread = (struct thread){.pid = pid,
                              .tid = tid,
                              .chance = 1,
                              .next_look = now,
                              .chain = NO_CHAIN,
                              .cpu = -1,
                              .moments = 1,
                              .user_moments = 1};
    g_hash_table_insert(self->threads, GINT_TO_POINTER(tid), thread);
    return thread;
}

// What the thread runs until then is not ours to stand for.
static void begin_afresh(struct thread *thread, uint64_t time) {
    thread->has_moment = thread->has_rates = false;
    thread->looked_at = 0;
    thread->next_look = time;
}

// False if a trace is under way.
static bool withdraw(pacer *self, struct thread *thread) {
    if (thread->chain != NO_CHAIN && self->world->withdraw(self->world, thread->chain))
        thread->chain = NO_CHAIN;
    return thread->chain == NO_CHAIN;
}

static gboolean drop_if_marked(void *tid, void *value, void *self) {
    struct thread *thread = value;
    return thread->is_dropped && withdraw(self, thread);
}

static void mark_dropped(void *tid, void *thread, void *unused) {
    ((struct thread *)thread)->is_dropped = true;
}

// Idle threads do not count, and one that is far busier than the rest makes it nearly 1.
static double effective_count(const candidate_array *members) {
    double sum = 0, squares = 0;
    for (size_t i = 0; i < members->count; i++) {
        double rate = members->items[i].usage / members->items[i].chance;
        sum += rate;
        squares += rate * rate;
    }
    return squares ? sum * sum / squares : 1;
}

void pacer_set_panel(pacer *self, const candidate_array *members, uint64_t now) {
    self->budget->threads = effective_count(members);
    g_hash_table_foreach(self->threads, mark_dropped, NULL);
    for (size_t i = 0; i < members->count; i++) {
        const struct candidate *member = &members->items[i];
        struct thread *thread = find_thread(self, member->tid);
        if (!thread)
            thread = add_thread(self, member->pid, member->tid, now);
        else if (thread->chance != member->chance && withdraw(self, thread))
            begin_afresh(thread, now); // Its interval was made for another chance.
        thread->chance = member->chance;
        thread->is_dropped = false;
    }
    g_hash_table_foreach_remove(self->threads, drop_if_marked, self);
}

// Time that has passed since the last interval could not be chosen, so this one stands for it too.
static void choose_moment(pacer *self, struct thread *thread) {
    uint64_t start = MAX(thread->clock.cpu_time, thread->interval_end);
    double length = (double)budget_interval(self->budget, &thread->costs);
    if (thread->usage < BUSY_USAGE) // It can bear the traces of those that it stands in for.
        length *= thread->chance;
    thread->moment = start + (uint64_t)(length * g_rand_double(self->random));
    uint64_t end = start + (uint64_t)length;
    thread->stands_for = (uint64_t)((double)(end - thread->interval_end) / thread->chance);
    thread->interval_end = end;
    thread->has_moment = true;
}

// When a timer with so much CPU time to go has most likely passed it. Asking late costs little.
static uint64_t wait_for_timer(uint64_t time_to_start, double usage) {
    return (uint64_t)(LATE_LOOK * (double)time_to_start / CLAMP(usage, BUSY_USAGE, 1)) + NEAR_NS;
}

static bool start(pacer *self, struct thread *thread, struct assignment task, uint64_t now) {
    task.pid = thread->pid;
    task.tid = thread->tid;
    task.is_newborn = thread->is_newborn;
    task.cpu = thread->cpu;
    thread->task = task;
    thread->chain = self->world->start(self->world, &task);
    thread->time_to_start = task.delay * task.moments + NEAR_NS;
    thread->armed_wait =
        wait_for_timer(thread->time_to_start, thread->has_rates ? thread->usage : 1);
    thread->next_look = now + thread->armed_wait;
    return thread->chain != NO_CHAIN;
}

static void set_timer(pacer *self, struct thread *thread, uint64_t now) {
    uint64_t cpu_time = thread->clock.cpu_time, delay = thread->moment - cpu_time;
    if (cpu_time > thread->moment) // We are late, so any moment soon is as good.
        delay = (uint64_t)(g_rand_double(self->random) * MIN(cpu_time - thread->moment, NEAR_NS));
    // Setting a timer is dear, so a thread that is mostly in the kernel gets several moments for
    // it.
    unsigned moments =
        delay < 2 * NEAR_NS ? MIN(thread->moments / thread->user_moments + 0.5, MOST_MOMENTS) : 1;
    thread->spent = (struct spending){0};
    struct assignment task = {
        .moments = moments,
        .delay = delay,
        .work = budget_trace_length(self->budget, &thread->costs),
        .stands_for = thread->stands_for / moments,
        .most_cost =
            MAX(COST_OVERRUN * budget_trace_cost(self->budget, &thread->costs), LEAST_MOST_COST),
    };
    thread->has_moment = false;
    if (!start(self, thread, task, now))
        begin_afresh(thread, now + LONGEST_WAIT_NS);
}

// Sets the timer, or the time of the next look.
static void approach_moment(pacer *self, struct thread *thread, uint64_t now) {
    if (!thread->has_moment)
        choose_moment(self, thread);
    uint64_t distance = thread->moment - MIN(thread->clock.cpu_time, thread->moment);
    if (distance < NEAR_NS) {
        set_timer(self, thread, now);
        return;
    }
    double wait = (double)(distance - EARLY_NS);
    if (thread->has_rates) { // Else it waits: most newborn threads are gone before their moment.
        double most_usage = MIN(SPURT * thread->peak_usage, thread->peak_usage + GREATEST_SPURT);
        wait = MIN(wait / CLAMP(most_usage, 0.001, 1), MAX(wait, LONGEST_WAIT_NS));
        if (thread->turns_per_ns * wait <= CHEAP_TURNS) {
            set_timer(self, thread, now);
            return;
        }
    }
    thread->next_look = now + (uint64_t)wait;
}

void pacer_add_newborn(pacer *self, pid_t pid, pid_t tid, double chance, uint64_t now) {
    if (find_thread(self, tid))
        return;
    struct thread *thread = add_thread(self, pid, tid, now);
    thread->is_newborn = true;
    thread->chance = chance;
    thread->looked_at = now;
    choose_moment(self, thread);
    // Traces reach forward, so none would cover a thread's first branches as often as its later
    // ones. The part that another thread's exit cut off makes up for that.
    if (thread->moment >= NEAR_NS && self->remainders.length) {
        g_autofree struct assignment *remainder = g_queue_pop_head(&self->remainders);
        if (start(self, thread, *remainder, now))
            return;
    }
    approach_moment(self, thread, now);
}

void pacer_recall(pacer *self, pid_t pid, pid_t tid, double chance, uint64_t now) {
    struct thread *thread = find_thread(self, tid);
    if (!thread)
        add_thread(self, pid, tid, now)->chance = chance;
    else if (!thread->looked_at)
        thread->next_look = now;
}

void pacer_remove(pacer *self, pid_t tid) {
    struct thread *thread = find_thread(self, tid);
    if (thread && thread->chain == NO_CHAIN)
        g_hash_table_remove(self->threads, GINT_TO_POINTER(tid));
}

static void keep_remainder(pacer *self, struct assignment left) {
    if (!left.work || !left.stands_for)
        return;
    left.delay = left.moments = 0;
    left.is_remainder = true;
    g_queue_push_tail(&self->remainders, g_memdup2(&left, sizeof left));
    if (self->remainders.length > MOST_REMAINDERS)
        g_free(g_queue_pop_head(&self->remainders));
}

static void learn_user_part(struct thread *thread, const struct outcome *outcome) {
    thread->moments = thread->moments * MOMENTS_KEPT + thread->task.moments - outcome->left.moments;
    thread->user_moments =
        thread->user_moments * MOMENTS_KEPT + (outcome->kind != OUTCOME_IN_KERNEL);
}

// Starts the trace of the interval's next moments, or else books the interval.
static void go_on_or_settle(pacer *self, struct thread *thread, const struct outcome *outcome,
                            uint64_t now) {
    learn_user_part(thread, outcome);
    thread->spent.cost += outcome->cost;
    thread->spent.work += outcome->work;
    thread->spent.traces += outcome->branches > 0;
    struct assignment next = thread->task;
    next.moments = outcome->left.moments;
    if (next.moments && outcome->kind == OUTCOME_TRACED && !thread->is_dropped &&
        start(self, thread, next, now))
        return;
    uint64_t cost = budget_settle(self->budget, &thread->costs, thread->stands_for, &thread->spent);
    self->world->book(self->world, thread->stands_for, cost);
}

void pacer_take_outcome(pacer *self, const struct outcome *outcome, uint64_t now) {
    struct thread *thread = find_thread(self, outcome->left.tid);
    g_assert(thread && thread->chain != NO_CHAIN);
    thread->chain = NO_CHAIN;
    thread->cpu = outcome->left.cpu;
    thread->next_look = now;
    if (outcome->has_begun && outcome->kind != OUTCOME_PASSED_OVER && !outcome->left.is_remainder)
        go_on_or_settle(self, thread, outcome, now);
    else
        budget_add_overhead(self->budget, outcome->cost);
    if (outcome->kind == OUTCOME_EXITED && outcome->has_begun)
        keep_remainder(self, outcome->left);
    if (outcome->kind == OUTCOME_PASSED_OVER)
        begin_afresh(thread, now + LONGEST_WAIT_NS);
    if (outcome->kind == OUTCOME_EXITED || thread->is_dropped)
        g_hash_table_remove(self->threads, GINT_TO_POINTER(thread->tid));
}

// Shortens a wait to end at a round time, so that one wake-up serves many threads.
static uint64_t shared_wait(uint64_t wait, uint64_t now) {
    uint64_t step = UINT64_C(1) << (g_bit_storage(wait / 2) - 1);
    return wait - (now + wait) % step;
}

// Asking notices a moment that fell in the kernel. An idle thread is asked less and less often.
static void look_at_armed(pacer *self, struct thread *thread, uint64_t now) {
    uint64_t time_to_start = self->world->time_to_start(self->world, thread->chain);
    uint64_t used = thread->time_to_start - MIN(time_to_start, thread->time_to_start);
    double usage = (double)used / (double)thread->armed_wait;
    thread->armed_wait =
        usage >= BUSY_USAGE
            ? wait_for_timer(time_to_start, usage)
            : shared_wait(MIN(SPURT * thread->armed_wait, LONGEST_ARMED_WAIT_NS), now);
    thread->time_to_start = time_to_start;
    thread->next_look = time_to_start ? now + thread->armed_wait : UINT64_MAX;
}

// False if the thread has gone.
static bool look(pacer *self, struct thread *thread, uint64_t now) {
    if (thread->chain != NO_CHAIN) {
        look_at_armed(self, thread, now);
        return true;
    }
    struct schedstat clock;
    if (!self->world->read_clock(self->world, thread->pid, thread->tid, &clock) ||
        clock.cpu_time < thread->clock.cpu_time) // Another thread has its id.
        return false;
    if (!thread->looked_at) {
        thread->interval_end = clock.cpu_time;
    } else if (now > thread->looked_at) {
        double elapsed = (double)(now - thread->looked_at);
        thread->usage = (double)(clock.cpu_time - thread->clock.cpu_time) / elapsed;
        thread->turns_per_ns = (double)(clock.turns - thread->clock.turns) / elapsed;
        thread->peak_usage = MAX(thread->usage, PEAK_KEPT * thread->peak_usage);
        thread->has_rates = true;
    }
    thread->looked_at = now;
    thread->clock = clock;
    thread->is_newborn = false;
    approach_moment(self, thread, now);
    return true;
}

// Waking costs far more than reading a clock, so a look that is half due comes along with others.
static bool is_due(const struct thread *thread, uint64_t now) {
    bool is_approaching = thread->has_moment && thread->chain == NO_CHAIN && thread->has_rates;
    return thread->next_look <= now ||
           (is_approaching && now - thread->looked_at >= thread->next_look - now);
}

uint64_t pacer_advance(pacer *self, uint64_t now) {
    uint64_t next = UINT64_MAX;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, self->threads);
    for (struct thread *thread; g_hash_table_iter_next(&iterator, NULL, (void **)&thread);) {
        if (is_due(thread, now) && !look(self, thread, now))
            g_hash_table_iter_remove(&iterator);
        else
            next = MIN(next, thread->next_look);
    }
    return next;
}
