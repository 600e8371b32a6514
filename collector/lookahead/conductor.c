#include "collector/lookahead/conductor.h"

#include "collector/lookahead/float_modes.h"
#include "collector/lookahead/holding/holders.h"
#include "collector/lookahead/holding/priority.h"
#include "collector/lookahead/pacing/births.h"
#include "collector/lookahead/pacing/census.h"
#include "collector/lookahead/pacing/listening.h"
#include "collector/lookahead/pacing/pacer.h"
#include "core/clock.h"
#include "core/fd.h"
#include "core/thread.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/eventfd.h>

// A census may cost this part of the budget, or else this part of a CPU.
#define CENSUS_PART 0.03
#define IDLE_CENSUS_PART 0.0005
// The first few come soon, to find out early whether the program makes processes.
#define FIRST_CENSUS_GAP_NS 20e6
#define SHORTEST_CENSUS_GAP_NS 100e6
#define LONGEST_CENSUS_GAP_NS 20e9
// A burst of our work pushes the program's data out of the caches, so it loses this part more, up
// to the time that it takes to fill them.
#define COST_OF_REFILL 0.6
#define LONGEST_REFILL_NS 400e3
// So many newborn threads that live on call for a census, which thins them out.
#define MOST_NEWBORNS 256
#define MOST_CLOCKS 64

struct conductor {
    struct pacer_world world;
    const struct lookahead_settings *settings;
    const struct target *watched;
    outbox *box;
    snapshots *processes;

    GRand *random;
    struct budget budget;
    pacer *pace;
    census *threads;
    panel *chosen;
    births *newborns;
    struct listening ears;
    uint64_t birth_records; // Since the last census.
    double earned_at_census;
    holders *crew;
    float_modes *modes;
    uint64_t next_census;
    double census_gap;
    size_t panel_size;
    GHashTable *clocks; // Descriptors by thread, since opening one costs more than reading it.

    int stop_fd;
    GThread *thread;
    _Atomic uint64_t others_overhead;
};

static void close_clock(void *fd) {
    close(GPOINTER_TO_INT(fd));
}

static bool read_clock(struct pacer_world *world, pid_t pid, pid_t tid, struct schedstat *ret) {
    GHashTable *clocks = ((conductor *)world)->clocks;
    void *known;
    if (g_hash_table_lookup_extended(clocks, GINT_TO_POINTER(tid), NULL, &known) &&
        schedstat_read(GPOINTER_TO_INT(known), ret))
        return true;
    if (g_hash_table_size(clocks) == MOST_CLOCKS)
        g_hash_table_remove_all(clocks);
    int fd = schedstat_open(pid, tid);
    if (fd >= 0)
        g_hash_table_insert(clocks, GINT_TO_POINTER(tid), GINT_TO_POINTER(fd));
    return schedstat_read(fd, ret);
}

static int start(struct pacer_world *world, const struct assignment *task) {
    conductor *self = (conductor *)world;
    struct assignment informed = *task;
    informed.has_initial_float_modes = false;
    // Reading the mappings now spares the thread that part of its first pause. A new process may be
    // gone by then.
    if (!task->is_newborn || task->pid != task->tid) {
        g_autoptr(snapshot) process = snapshots_refresh(self->processes, task->pid);
        if (process && !process->is_wanted)
            return -1;
        informed.has_initial_float_modes =
            process && float_modes_are_initial(self->modes, task->pid, process,
                                               outbox_total(self->box, TALLY_TRIALS));
    }
    return holders_start(self->crew, &informed);
}

static uint64_t time_to_start(struct pacer_world *world, int chain) {
    return holders_time_to_start(((conductor *)world)->crew, chain);
}

static bool withdraw(struct pacer_world *world, int chain) {
    return holders_withdraw(((conductor *)world)->crew, chain);
}

static void book(struct pacer_world *world, uint64_t cpu_time, uint64_t cost) {
    outbox_count(((conductor *)world)->box, TALLY_CPU_TIME, cpu_time);
    outbox_count(((conductor *)world)->box, TALLY_COST, cost);
}

static double total_usage(const candidate_array *threads) {
    double total = 0;
    for (size_t i = 0; i < threads->count; i++)
        total += threads->items[i].usage;
    return total;
}

static void take_census(conductor *self, uint64_t now) {
    uint64_t started = thread_cpu_ns();
    g_autoptr(pid_array) parents = pid_array_new();
    g_autoptr(candidate_array) threads = census_take(self->threads, now, parents);
    double allowance =
        MAX(CENSUS_PART * self->settings->share * total_usage(threads), IDLE_CENSUS_PART);
    for (size_t i = 0; i < parents->count; i++)
        births_watch_process(self->newborns, parents->items[i]);
    births_follow_cpus(self->newborns);
    listening_adjust(&self->ears, self->birth_records, self->budget.earned - self->earned_at_census,
                     now);
    self->birth_records = 0;
    self->earned_at_census = self->budget.earned;
    snapshots_sweep(self->processes);
    panel_choose(self->chosen, threads, self->budget.earned);
    pacer_set_panel(self->pace, threads, now);
    self->panel_size = threads->count;

    double cost = (double)(thread_cpu_ns() - started);
    double gap = CLAMP(cost / allowance, SHORTEST_CENSUS_GAP_NS, LONGEST_CENSUS_GAP_NS);
    double early_gap =
        MAX(MAX(2 * self->census_gap, FIRST_CENSUS_GAP_NS), cost / self->settings->share);
    self->census_gap = MIN(gap, early_gap);
    self->next_census = now + (uint64_t)self->census_gap;
}

static void take_newborn(conductor *self, const struct birth *birth, uint64_t now) {
    if (birth->pid == birth->tid) {
        snapshots_forget(self->processes, birth->pid);
        target_adopt(self->watched, birth->pid, birth->time);
    }
    if (listening_covers(&self->ears, birth->time))
        pacer_add_newborn(self->pace, birth->pid, birth->tid, self->ears.chance, now);
}

// A process that the filter has passed over is judged again.
static void take_change(conductor *self, const struct birth *change, uint64_t now) {
    g_autoptr(snapshot) known = snapshots_find(self->processes, change->pid);
    if (known && known->is_wanted)
        return;
    snapshots_forget(self->processes, change->pid);
    if (listening_covers(&self->ears, change->time))
        pacer_recall(self->pace, change->pid, change->tid, self->ears.chance, now);
}

static void take_births(conductor *self, uint64_t now) {
    for (struct birth birth; births_next(self->newborns, &birth);) {
        self->birth_records++;
        if (birth.kind == BIRTH_NEW)
            take_newborn(self, &birth, now);
        else if (birth.kind == BIRTH_CHANGED)
            take_change(self, &birth, now);
        else
            pacer_remove(self->pace, birth.tid);
    }
}

// Returns when to come again.
static uint64_t work(conductor *self) {
    uint64_t now = monotonic_ns();
    for (struct outcome outcome; holders_take_outcome(self->crew, &outcome);)
        pacer_take_outcome(self->pace, &outcome, now);
    take_births(self, now);
    if (now >= self->next_census ||
        pacer_thread_count(self->pace) > self->panel_size + MOST_NEWBORNS)
        take_census(self, now);
    uint64_t next_look = pacer_advance(self->pace, monotonic_ns());
    uint64_t next_change = listening_advance(&self->ears, now);
    return MIN(MIN(next_look, next_change), self->next_census);
}

// False if it is time to stop.
static bool wait_until(const conductor *self, uint64_t time) {
    g_autoptr(GArray) polled = g_array_new(false, false, sizeof(struct pollfd));
    struct pollfd own[] = {{self->stop_fd, POLLIN}, {holders_descriptor(self->crew), POLLIN}};
    g_array_append_vals(polled, own, G_N_ELEMENTS(own));
    uint64_t now = monotonic_ns(), wait = time > now ? time - now : 0;
    if (listening_covers(&self->ears, now))
        births_descriptors(self->newborns, polled);
    struct timespec limit = {(time_t)(wait / 1000000000), (long)(wait % 1000000000)};
    ppoll((struct pollfd *)polled->data, polled->len, &limit, NULL);
    return !g_array_index(polled, struct pollfd, 0).revents;
}

static uint64_t cost_of_burst(uint64_t cpu_time) {
    return cpu_time + (uint64_t)MIN((double)cpu_time * COST_OF_REFILL, LONGEST_REFILL_NS);
}

static void *run(void *argument) {
    conductor *self = argument;
    priority_shorten_slice();
    uint64_t charged = thread_cpu_ns();
    for (uint64_t next = 0; wait_until(self, next);) {
        next = work(self);
        uint64_t cpu_time = thread_cpu_ns(), others = atomic_exchange(&self->others_overhead, 0);
        budget_add_overhead(&self->budget, cost_of_burst(cpu_time - charged) + others);
        charged = cpu_time;
    }
    return NULL;
}

static fdotap_error *open_parts(conductor *self) {
    if ((self->stop_fd = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_from_errno(errno, "cannot make an eventfd");
    TRY(births_new(self->watched, self->settings, &self->newborns));
    TRY(holders_new(self->settings, self->box, self->processes, &self->crew));
    take_census(self, monotonic_ns());
    return thread_start("fdotap-pacer", run, self, &self->thread);
}

fdotap_error *conductor_start(const struct lookahead_settings *settings,
                              const struct target *watched, outbox *box, snapshots *processes,
                              conductor **ret) {
    conductor *self = g_new(conductor, 1);
    *self = (conductor){
        .world = {.read_clock = read_clock,
                  .start = start,
                  .time_to_start = time_to_start,
                  .withdraw = withdraw,
                  .book = book},
        .settings = settings,
        .watched = watched,
        .box = box,
        .processes = processes,
        .ears = LISTENING_ALWAYS,
        .modes = float_modes_new(),
        .clocks = g_hash_table_new_full(NULL, NULL, NULL, close_clock),
        .random = g_rand_new(),
        .threads = census_new(watched, settings, processes),
    };
    budget_init(&self->budget, settings);
    self->chosen = panel_new(self->random);
    self->pace = pacer_new(&self->world, &self->budget, self->random);
    fdotap_error *err = open_parts(self);
    if (err)
        conductor_stop(self);
    else
        *ret = self;
    return err;
}

void conductor_stop(conductor *self) {
    if (self->thread) {
        eventfd_write(self->stop_fd, 1);
        g_thread_join(self->thread);
    }
    g_clear_pointer(&self->crew, holders_free);
    births_free(self->newborns);
    census_free(self->threads);
    float_modes_free(self->modes);
    pacer_free(self->pace);
    panel_free(self->chosen);
    g_rand_free(self->random);
    g_hash_table_unref(self->clocks);
    fd_clear(&self->stop_fd);
    g_free(self);
}

void conductor_add_overhead(conductor *self, uint64_t cpu_time) {
    self->others_overhead += cost_of_burst(cpu_time);
}
