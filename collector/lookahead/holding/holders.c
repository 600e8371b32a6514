#include "collector/lookahead/holding/holders.h"

#include "collector/lookahead/holding/chain.h"
#include "collector/lookahead/holding/priority.h"
#include "collector/system/procfs.h"
#include "collector/system/schedstat.h"
#include "core/clock.h"
#include "core/fd.h"
#include "core/thread.h"

#include <errno.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

enum {
    MOST_CHAINS = 1024,
    STOP_KEY = MOST_CHAINS,
    FIRST_DELAY_NS = 5000,
};

// What the program loses beside the holder's own CPU time. The first two are in units of the delay
// from a sample to the holder, which follows what exits to the hypervisor cost on this machine.
// The benchmark lookahead_servers shows whether they suffice.
#define COST_OF_TRAP 1.0
#define COST_OF_SWITCH 0.2
// For refilling the caches: a part of the holder's time, and nanoseconds for each page that a trace
// reads for the first time, which pushes as much of the program's own data out.
#define COST_OF_REFILL 0.05
#define COST_OF_PAGE 1500

struct holder {
    holders *crew;
    int cpu, epoll_fd;
    GThread *thread;
    _Atomic double delay;
};

struct slot {
    GMutex lock;
    bool is_open;
    struct holder *listener; // NULL once the chain has ended.
    uint64_t switches_charged;
    struct chain chain;
};

struct holders {
    struct chain_context context;
    int stop_fd, outcome_fd;
    GAsyncQueue *ended;        // Of slots.
    GAsyncQueue *interpreters; // Those that are free, the one with the warmest caches first.
    atomic_bool lacks_interpreter;
    GMutex lock; // For `by_cpu`.
    GHashTable *by_cpu;
    struct slot slots[MOST_CHAINS];
};

static void *run_holder(void *argument);

static void free_holder(void *argument) {
    struct holder *holder = argument;
    fd_clear(&holder->epoll_fd);
    g_free(holder);
}

static bool listen_to(const struct holder *holder, int fd, uint32_t key) {
    struct epoll_event event = {.events = EPOLLIN, .data.u32 = key};
    return epoll_ctl(holder->epoll_fd, EPOLL_CTL_ADD, fd, &event) == 0;
}

// NULL if there is none and none can be started.
static struct holder *holder_of(holders *crew, int cpu) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&crew->lock);
    if (!crew->by_cpu)
        return NULL;
    struct holder *holder = g_hash_table_lookup(crew->by_cpu, GINT_TO_POINTER(cpu));
    if (holder)
        return holder;
    holder = g_new(struct holder, 1);
    *holder = (struct holder){.crew = crew,
                              .cpu = cpu,
                              .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
                              .delay = FIRST_DELAY_NS};
    if (listen_to(holder, crew->stop_fd, STOP_KEY))
        fdotap_error_free(thread_start("fdotap-holder", run_holder, holder, &holder->thread));
    if (!holder->thread) {
        free_holder(holder);
        return NULL;
    }
    g_hash_table_insert(crew->by_cpu, GINT_TO_POINTER(cpu), holder);
    return holder;
}

static void stop_listening(struct slot *slot) {
    if (slot->listener)
        epoll_ctl(slot->listener->epoll_fd, EPOLL_CTL_DEL, slot->chain.tap.ring.fd, NULL);
    slot->listener = NULL;
}

// The listener stays as it is if that CPU can have no holder.
static void pass_to(holders *crew, struct slot *slot, int cpu) {
    if (slot->listener && slot->listener->cpu == cpu)
        return;
    struct holder *holder = holder_of(crew, cpu);
    if (holder && listen_to(holder, slot->chain.tap.ring.fd, slot - crew->slots)) {
        stop_listening(slot);
        slot->listener = holder;
    }
}

static void report_if_ended(holders *crew, struct slot *slot) {
    if (!slot->chain.has_ended || !slot->listener)
        return;
    stop_listening(slot);
    g_async_queue_push(crew->ended, slot);
    eventfd_write(crew->outcome_fd, 1);
}

// Brings `*before` up to date.
static uint64_t wait_since(int schedstat_fd, struct schedstat *before) {
    struct schedstat now = {0};
    bool has_one_turn = schedstat_read(schedstat_fd, &now) && now.turns == before->turns + 1;
    uint64_t wait = has_one_turn ? now.waited - before->waited : UINT64_MAX;
    *before = now;
    return wait;
}

static void charge_for_events(const struct holder *holder, struct slot *slot) {
    struct chain *chain = &slot->chain;
    double events = COST_OF_TRAP * (double)chain->traps +
                    COST_OF_SWITCH * (double)(chain->tap.switches - slot->switches_charged);
    chain->outcome.cost += (uint64_t)(events * holder->delay);
    chain->traps = 0;
    slot->switches_charged = chain->tap.switches;
}

static void charge(struct holder *holder, struct slot *slot, uint64_t woken, uint64_t worked) {
    struct chain *chain = &slot->chain;
    if (chain->held_since) {
        uint64_t delay = woken - chain->held_since;
        double usual = holder->delay;
        holder->delay = usual + (MIN((double)delay, 2 * usual) - usual) / 16;
        // While we slept or were throttled, the thread was free to run.
        outbox_count_pause(holder->crew->context.box,
                           MIN(monotonic_ns() - chain->held_since, worked + delay));
    }
    chain->outcome.cost +=
        (uint64_t)((double)worked * (1 + COST_OF_REFILL)) + chain->new_pages * COST_OF_PAGE;
    chain->new_pages = 0;
    charge_for_events(holder, slot);
}

// `*cpu_time` is the holder's own when it last charged for it.
static void serve(struct holder *holder, struct slot *slot, const struct wakeup *wakeup,
                  uint64_t *cpu_time) {
    holders *crew = holder->crew;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&slot->lock);
    if (slot->listener != holder)
        return;
    struct interpreter *interpreter = g_async_queue_try_pop(crew->interpreters);
    chain_step(&slot->chain, wakeup, interpreter);
    if (interpreter)
        g_async_queue_push_front(crew->interpreters, interpreter);
    else
        crew->lacks_interpreter = true;
    if (slot->chain.needs_arming)
        pass_to(crew, slot, slot->chain.tap.cpu);
    chain_arm(&slot->chain);

    uint64_t before = *cpu_time;
    *cpu_time = thread_cpu_ns();
    charge(holder, slot, wakeup->time, *cpu_time - before);
    report_if_ended(crew, slot);
}

static void *run_holder(void *argument) {
    struct holder *holder = argument;
    bool is_real_time = priority_raise();
    auto_fd int schedstat_fd = schedstat_open(getpid(), gettid());
    uint64_t cpu_time = thread_cpu_ns();
    priority_pin(holder->cpu);
    struct schedstat before = {0};
    wait_since(schedstat_fd, &before);
    for (;;) {
        struct wakeup wakeup = {.listening_since = monotonic_ns()};
        struct epoll_event event;
        if (epoll_wait(holder->epoll_fd, &event, 1, -1) != 1)
            continue;
        wakeup.time = monotonic_ns();
        if (event.data.u32 == STOP_KEY)
            return NULL;
        wakeup.cpu = sched_getcpu();
        wakeup.wait = wait_since(schedstat_fd, &before);
        wakeup.has_hung_up = event.events & EPOLLHUP;
        serve(holder, &holder->crew->slots[event.data.u32], &wakeup, &cpu_time);
        if (wakeup.cpu != holder->cpu) // It has been offline.
            priority_pin(holder->cpu);
        if (!is_real_time) // It may have been preempted since.
            wait_since(schedstat_fd, &before);
    }
}

static void free_interpreter(void *interpreter) {
    interpreter_free(interpreter);
}

fdotap_error *holders_new(const struct lookahead_settings *settings, outbox *box,
                          snapshots *processes, holders **ret) {
    auto_fd int stop_fd = eventfd(0, EFD_CLOEXEC);
    auto_fd int outcome_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (stop_fd < 0 || outcome_fd < 0)
        return error_from_errno(errno, "cannot make an eventfd");
    holders *crew = g_new0(holders, 1);
    crew->context =
        (struct chain_context){.settings = settings, .box = box, .processes = processes};
    crew->stop_fd = g_steal_fd(&stop_fd);
    crew->outcome_fd = g_steal_fd(&outcome_fd);
    crew->ended = g_async_queue_new();
    crew->interpreters = g_async_queue_new_full(free_interpreter);
    crew->by_cpu = g_hash_table_new_full(NULL, NULL, NULL, free_holder);
    g_async_queue_push(crew->interpreters, interpreter_new());
    *ret = crew;
    return NULL;
}

static void close_slot(struct slot *slot) {
    stop_listening(slot);
    chain_close(&slot->chain);
    slot->is_open = false;
}

static void join_holder(void *cpu, void *holder, void *unused) {
    g_thread_join(((struct holder *)holder)->thread);
}

void holders_free(holders *crew) {
    g_mutex_lock(&crew->lock);
    g_autoptr(GHashTable) by_cpu = g_steal_pointer(&crew->by_cpu);
    g_mutex_unlock(&crew->lock);
    eventfd_write(crew->stop_fd, 1);
    g_hash_table_foreach(by_cpu, join_holder, NULL);
    for (size_t i = 0; i < MOST_CHAINS; i++)
        if (crew->slots[i].is_open)
            close_slot(&crew->slots[i]);
    g_async_queue_unref(crew->ended);
    g_async_queue_unref(crew->interpreters);
    close(crew->stop_fd);
    close(crew->outcome_fd);
    g_free(crew);
}

int holders_descriptor(const holders *crew) {
    return crew->outcome_fd;
}

static struct slot *free_slot(holders *crew) {
    for (size_t i = 0; i < MOST_CHAINS; i++)
        if (!crew->slots[i].is_open)
            return &crew->slots[i];
    return NULL;
}

int holders_start(holders *crew, const struct assignment *task) {
    // Making one takes too long for a holder, whose thread would wait.
    if (atomic_exchange(&crew->lacks_interpreter, false))
        g_async_queue_push(crew->interpreters, interpreter_new());
    struct procfs_stat state = {.cpu = task->cpu};
    if (task->cpu < 0 && (!procfs_read_stat(task->pid, task->tid, &state) || !state.memory_size))
        return -1;
    struct slot *slot = free_slot(crew);
    g_autoptr(GMutexLocker) locked = slot ? g_mutex_locker_new(&slot->lock) : NULL;
    int errnum = slot ? chain_open(&slot->chain, &crew->context, task) : ENOMEM;
    if (!errnum) {
        slot->is_open = true;
        slot->switches_charged = 0;
        pass_to(crew, slot, (int)state.cpu);
        if (slot->listener) {
            chain_arm(&slot->chain);
            report_if_ended(crew, slot);
            return (int)(slot - crew->slots);
        }
        close_slot(slot);
    }
    if (errnum != ESRCH)
        outbox_count(crew->context.box, errnum == EACCES ? TALLY_DENIED : TALLY_NO_RESOURCES, 1);
    return -1;
}

uint64_t holders_time_to_start(holders *crew, int number) {
    struct slot *slot = &crew->slots[number];
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&slot->lock);
    uint64_t time = chain_time_to_start(&slot->chain);
    if (slot->listener)
        charge_for_events(slot->listener, slot);
    report_if_ended(crew, slot);
    return time;
}

bool holders_withdraw(holders *crew, int number) {
    struct slot *slot = &crew->slots[number];
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&slot->lock);
    if (slot->chain.has_ended || slot->chain.outcome.has_begun)
        return false;
    close_slot(slot);
    return true;
}

bool holders_take_outcome(holders *crew, struct outcome *ret) {
    eventfd_t ignored;
    if (!g_async_queue_length(crew->ended))
        eventfd_read(crew->outcome_fd, &ignored);
    struct slot *slot = g_async_queue_try_pop(crew->ended);
    if (!slot)
        return false;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&slot->lock);
    close_slot(slot);
    *ret = slot->chain.outcome;
    return true;
}
