#include "collector/lookahead/windows.h"

#include "collector/lookahead/switches.h"
#include "collector/source.h"

#define WINDOW_NS UINT64_C(20000000)
#define SHORTEST_GAP_NS 5e6
#define LONGEST_GAP_NS 1e9
// How often a log that stays open is looked at.
#define READING_NS UINT64_C(50000000)
// The part of the budget that the log may take.
#define LOG_PART (1.0 / 3)
// Less than this leaves the estimate of a stretch's length as it is.
#define ENOUGH_STRETCHES 200
#define ENOUGH_NS (WINDOW_NS / 2)
// Opening takes a call for each thread and CPU, so a gap lasts at least so many times as long.
#define GAP_PER_OPENING 200

struct window {
    uint64_t start;
    double weight;
};

struct ring_reader {
    struct switch_reader base;
    struct windows *windows;
};

struct windows {
    struct holder base;
    const event_set *rings;
    _Atomic uint64_t open_since; // UINT64_MAX unless it is open on every CPU.
    GMutex lock;
    struct window recent[16];       // The latest first. A holder reads only when a sample wakes it.
    uint64_t stretches, stretch_ns; // Since the last estimate.
    double gap_ns;                  // On average.
    struct ring_reader readers[];
};

bool windows_cover(const struct windows *windows, uint64_t since) {
    return windows->open_since <= since;
}

// A thread that ran as one window closed and as the next opened seems to have run all the while.
static uint64_t seen_in(struct window window, uint64_t ns, uint64_t until) {
    return MIN(ns, until >= window.start ? until - window.start : WINDOW_NS);
}

uint64_t windows_weigh(struct windows *windows, uint64_t ns, uint64_t until) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&windows->lock);
    size_t age = 0;
    while (age + 1 < G_N_ELEMENTS(windows->recent) && until < windows->recent[age].start)
        age++;
    struct window window = windows->recent[age];
    double weight = until - window.start <= WINDOW_NS ? window.weight : 1;
    return (uint64_t)((double)seen_in(window, ns, until) * weight);
}

static void count_stretch(struct switch_reader *reader, pid_t pid, pid_t tid, uint64_t ns,
                          uint64_t until) {
    struct windows *windows = ((struct ring_reader *)reader)->windows;
    if (pid <= 0) // Idle.
        return;
    windows->stretches++;
    windows->stretch_ns += seen_in(windows->recent[0], ns, until);
}

static void estimate_gap(struct windows *windows) {
    for (size_t i = 0; i < windows->rings->ring_count; i++)
        switches_read(&windows->readers[i].base, &(struct preemption){0});
    if (windows->stretches < ENOUGH_STRETCHES && windows->stretch_ns < ENOUGH_NS)
        return;
    double cost = (double)windows->stretches * BUDGET_SWITCH_NS;
    double share = budget_set_stretch(windows->base.tracer->budget,
                                      (double)windows->stretch_ns / (double)windows->stretches);
    double allowed = (double)windows->stretch_ns * share * LOG_PART;
    windows->gap_ns = MIN(WINDOW_NS * (cost / MAX(allowed, 1) - 1), LONGEST_GAP_NS);
    windows->stretches = windows->stretch_ns = 0;
}

// False if it is time to stop.
static bool pass_gap(struct windows *windows) {
    uint64_t closed = monotonic_ns();
    windows->open_since = UINT64_MAX;
    event_set_enable(windows->rings, false);
    double gap = MAX(windows->gap_ns, (double)(monotonic_ns() - closed) * GAP_PER_OPENING);
    bool goes_on = holder_wait(&windows->base, -1, gap * g_random_double_range(0.5, 1.5));
    uint64_t now = monotonic_ns();
    windows->base.tracer->tallies[TALLY_UNLOGGED] += now - closed;
    if (!goes_on)
        return false;

    g_mutex_lock(&windows->lock);
    memmove(windows->recent + 1, windows->recent, sizeof windows->recent - sizeof(struct window));
    windows->recent[0] = (struct window){now, 1 + (double)(now - closed) / WINDOW_NS};
    g_mutex_unlock(&windows->lock);
    event_set_enable(windows->rings, true);
    event_set_enable(windows->rings, true); // A thread born meanwhile may have inherited "off".
    windows->open_since = monotonic_ns();
    return true;
}

static void run(struct holder *base) {
    struct windows *windows = (struct windows *)base;
    for (bool has_gaps = false; holder_wait(base, -1, has_gaps ? WINDOW_NS : READING_NS);) {
        estimate_gap(windows);
        has_gaps = windows->gap_ns >= SHORTEST_GAP_NS;
        if (has_gaps && !pass_gap(windows))
            return;
    }
}

static void destroy(struct holder *base) {
    g_mutex_clear(&((struct windows *)base)->lock);
    g_free(base);
}

struct holder *windows_new(struct tracer *tracer, const event_set *rings, struct windows **ret) {
    struct windows *windows = *ret =
        g_malloc(sizeof *windows + rings->ring_count * sizeof *windows->readers);
    *windows = (struct windows){
        .base = {.run = run, .destroy = destroy, .tracer = tracer},
        .rings = rings,
        .recent[0].weight = 1,
    };
    g_mutex_init(&windows->lock);
    for (size_t i = 0; i < rings->ring_count; i++)
        windows->readers[i] = (struct ring_reader){{&rings->rings[i], count_stretch}, windows};
    return &windows->base;
}
