#include "collector/lookahead/windows.h"

#include "collector/lookahead/schedule.h"
#include "collector/lookahead/switches.h"
#include "collector/perf/sideband.h"
#include "core/log.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

// How often a log that stays open is looked at.
#define READING_NS UINT64_C(50000000)
#define RETRY_NS UINT64_C(1000000000)
// Less than this leaves the estimate of a stretch's length as it is.
#define ENOUGH_STRETCHES 200
#define ENOUGH_NS UINT64_C(10000000)
// Opening reports every mapping, and taking those in later costs half as much again.
#define OPENING_FACTOR 1.5
// A gap is hundreds of times as long as an opening, so one stall of the machine must not set it.
#define OPENING_GROWTH 4
// A window has the gap's budget to spend too, and each pause needs a tick in user code.
#define WINDOW_TICK_NS 1.5e6
#define CLOSED UINT64_MAX

// What ran in the first `length` after `start` counts `weight` times, and the rest once.
struct window {
    uint64_t start, length;
    double weight;
};

struct ring_reader {
    struct switch_reader base;
    struct windows *windows;
};

struct windows {
    struct tracer *tracer;
    event_set *rings;
    struct source *watch;
    int timer_fd;
    _Atomic uint64_t open_since; // CLOSED unless it is open on every CPU.
    _Atomic bool has_gaps;
    GMutex lock;
    struct window recent[32]; // The latest first. A holder reads only when a sample wakes it.
    uint64_t usual_tick, due, closed_at, gap_counted, last_read, closing_ns;
    struct {
        uint64_t stretches, ran, open;
    } seen; // Since the last estimate.
    struct demand demand;
    struct schedule plan;
    bool has_warned;
    struct ring_reader readers[];
};

bool windows_have_gaps(const struct windows *windows) {
    return windows->has_gaps;
}

bool windows_cover(const struct windows *windows, uint64_t since) {
    return windows->open_since <= since;
}

static struct window window_at(const struct windows *windows, uint64_t time) {
    size_t age = 0;
    while (age + 1 < G_N_ELEMENTS(windows->recent) && time < windows->recent[age].start)
        age++;
    return windows->recent[age];
}

// A thread that ran as one window closed and as the next opened seems to have run all the while.
static uint64_t seen_in(struct window window, uint64_t ns, uint64_t until) {
    return MIN(ns, until >= window.start ? until - window.start : READING_NS);
}

uint64_t windows_weigh(struct windows *windows, uint64_t ns, uint64_t until) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&windows->lock);
    struct window window = window_at(windows, until);
    double weight = until - window.start <= window.length ? window.weight : 1;
    return (uint64_t)((double)seen_in(window, ns, until) * weight);
}

static void add_window(struct windows *windows, struct window window) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&windows->lock);
    memmove(windows->recent + 1, windows->recent, sizeof windows->recent - sizeof window);
    windows->recent[0] = window;
}

static void count_stretch(struct switch_reader *reader, pid_t pid, pid_t tid, uint64_t ns,
                          uint64_t until) {
    struct windows *windows = ((struct ring_reader *)reader)->windows;
    if (pid <= 0 || until < windows->open_since) // Idle, or from before this window.
        return;
    windows->seen.stretches++;
    windows->seen.ran += MIN(ns, until - windows->open_since);
}

static void replan(struct windows *windows) {
    windows->plan = schedule_for(windows->tracer->settings.share, &windows->demand);
    windows->has_gaps = windows->plan.gap > 0;
    budget_set_terms(windows->tracer->budget, windows->plan.share, windows->plan.switch_cost);
}

static void estimate(struct windows *windows, uint64_t now) {
    for (size_t i = 0; i < windows->rings->ring_count; i++)
        switches_read(&windows->readers[i].base, &(struct preemption){0});
    windows->seen.open += now - windows->last_read;
    windows->last_read = now;
    if (windows->seen.stretches < ENOUGH_STRETCHES && windows->seen.ran < ENOUGH_NS)
        return;
    windows->demand.stretch = (double)windows->seen.ran / (double)windows->seen.stretches;
    windows->demand.busy_cpus = (double)windows->seen.ran / (double)windows->seen.open;
    memset(&windows->seen, 0, sizeof windows->seen);
    replan(windows);
}

static void set_timer(struct windows *windows, uint64_t ns) {
    windows->due = monotonic_ns() + ns;
    struct timespec due = {(time_t)(windows->due / 1000000000), (long)(windows->due % 1000000000)};
    timerfd_settime(windows->timer_fd, TFD_TIMER_ABSTIME, &(struct itimerspec){.it_value = due},
                    NULL);
}

static void close_log(struct windows *windows) {
    uint64_t worked = thread_cpu_ns();
    windows->open_since = CLOSED;
    if (windows->watch) {
        event_set_detach(windows->rings);
        sideband_detach(windows->watch);
    } else {
        event_set_enable(windows->rings, false);
    }
    windows->closing_ns = thread_cpu_ns() - worked;
    set_timer(windows, (uint64_t)(windows->plan.gap * g_random_double_range(0.5, 1.5)));
}

static fdotap_error *start_logging(struct windows *windows) {
    if (windows->watch) // First, so that no thread is held before its mappings are known.
        TRY(sideband_attach(windows->watch));
    add_window(windows, (struct window){monotonic_ns(), .weight = 1});
    if (!windows->watch) {
        event_set_enable(windows->rings, true);
        event_set_enable(windows->rings, true); // A thread born meanwhile may have inherited "off".
        return NULL;
    }
    uint64_t tick = (uint64_t)(WINDOW_TICK_NS * g_random_double_range(0.95, 1.05));
    windows->rings->attr.sample_period =
        windows->has_gaps ? MIN(tick, windows->usual_tick) : windows->usual_tick;
    return event_set_attach(windows->rings);
}

static void open_log(struct windows *windows) {
    uint64_t worked = thread_cpu_ns();
    g_autoptr(fdotap_error) err = start_logging(windows);
    if (err) {
        if (!windows->has_warned)
            log_warning("look-ahead cannot attach again, and keeps trying: %s", err->message);
        windows->has_warned = true;
        close_log(windows);
        set_timer(windows, MAX((uint64_t)windows->plan.gap, RETRY_NS));
        return;
    }
    worked = thread_cpu_ns() - worked + windows->closing_ns;
    double opening = (double)worked * OPENING_FACTOR, earlier = windows->demand.opening;
    windows->demand.opening = earlier > 0 ? MIN(opening, earlier * OPENING_GROWTH) : opening;
    replan(windows);
    windows_count_gap(windows);

    uint64_t now = monotonic_ns();
    uint64_t length = windows->has_gaps ? (uint64_t)windows->plan.window : READING_NS;
    // If we were suspended, the window does not make up for that.
    uint64_t gap = MIN(now - windows->closed_at, 2 * (windows->due - windows->closed_at));
    double weight = 1 + (double)gap / (double)length;
    add_window(windows, (struct window){now, length, weight});
    windows->open_since = windows->last_read = now;
    set_timer(windows, length);
}

void windows_advance(struct windows *windows) {
    uint64_t now = monotonic_ns();
    if (now < windows->due)
        return;
    if (windows->open_since == CLOSED) {
        open_log(windows);
        return;
    }
    estimate(windows, now);
    // Only opening again brings the usual tick back.
    if (windows->has_gaps || windows->rings->attr.sample_period != windows->usual_tick) {
        windows->closed_at = windows->gap_counted = now;
        close_log(windows);
    } else {
        set_timer(windows, READING_NS);
    }
}

void windows_count_gap(struct windows *windows) {
    if (windows->open_since != CLOSED)
        return;
    uint64_t now = monotonic_ns();
    windows->tracer->tallies[TALLY_UNLOGGED] += now - windows->gap_counted;
    windows->gap_counted = now;
}

int windows_descriptor(const struct windows *windows) {
    return windows->timer_fd;
}

fdotap_error *windows_new(struct tracer *tracer, event_set *rings, struct source *watch,
                          struct windows **ret) {
    int timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    if (timer_fd < 0)
        return error_from_errno(errno, "cannot make a timer");
    struct windows *windows = *ret =
        g_malloc(sizeof *windows + rings->ring_count * sizeof *windows->readers);
    *windows = (struct windows){
        .tracer = tracer,
        .rings = rings,
        .watch = watch,
        .timer_fd = timer_fd,
        .recent[0].weight = 1,
        .usual_tick = rings->attr.sample_period,
        .last_read = monotonic_ns(),
        .demand = {.stretch = READING_NS, .detaches = watch},
    };
    g_mutex_init(&windows->lock);
    for (size_t i = 0; i < rings->ring_count; i++)
        windows->readers[i] = (struct ring_reader){{&rings->rings[i], count_stretch}, windows};
    replan(windows);
    set_timer(windows, READING_NS);
    return NULL;
}

void windows_free(struct windows *windows) {
    close(windows->timer_fd);
    g_mutex_clear(&windows->lock);
    g_free(windows);
}
