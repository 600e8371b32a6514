#include "collector/system/cpu_watch.h"

#include "core/clock.h"

#include <errno.h>

enum { LOOK_INTERVAL_NS = 500000000 };

// The list of online CPUs does not show a short absence. A witness does: it is an idle CPU-wide
// event, which the kernel drops along with the others, so that its enabled time stands still.
struct watched_cpu {
    bool is_known;
    int witness; // A descriptor, or -1.
    uint64_t enabled_ns;
};
DEFINE_ARRAY(watched_cpu_array, struct watched_cpu);

struct cpu_watch {
    bool needs_witnesses;
    watched_cpu_array *cpus; // By number.
    uint64_t last_look;      // In intervals of the clock, so that all watches look together.
};

cpu_watch *cpu_watch_new(bool has_cpu_wide_events) {
    cpu_watch *watch = g_new(cpu_watch, 1);
    *watch = (cpu_watch){
        .needs_witnesses = has_cpu_wide_events,
        .cpus = watched_cpu_array_new(),
        .last_look = UINT64_MAX,
    };
    return watch;
}

static void forget(struct watched_cpu *cpu) {
    if (cpu->witness >= 0)
        kernel->close(cpu->witness);
    *cpu = (struct watched_cpu){.witness = -1};
}

void cpu_watch_free(cpu_watch *watch) {
    if (!watch)
        return;
    for (size_t i = 0; i < watch->cpus->count; i++)
        forget(&watch->cpus->items[i]);
    watched_cpu_array_free(watch->cpus);
    g_free(watch);
}

static bool has_been_away(struct watched_cpu *cpu) {
    struct {
        uint64_t count, enabled_ns;
    } values;
    if (cpu->witness < 0 || kernel->read(cpu->witness, &values, sizeof values) != sizeof values)
        return false;
    bool stands_still = values.enabled_ns == cpu->enabled_ns;
    cpu->enabled_ns = values.enabled_ns;
    return stands_still;
}

// False if the CPU is offline after all. Any other refusal will meet the caller's own events too.
static bool open_witness(struct watched_cpu *cpu, int number) {
    struct perf_event_attr attr = kernel_idle_event();
    attr.disabled = false;
    attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED;
    cpu->witness = kernel->open(&attr, -1, number, -1, PERF_FLAG_FD_CLOEXEC);
    return cpu->witness >= 0 || errno != ENODEV;
}

cpu_array *cpu_watch_arrivals(cpu_watch *watch) {
    cpu_array *arrivals = cpu_array_new();
    uint64_t look = monotonic_ns() / LOOK_INTERVAL_NS;
    if (look == watch->last_look)
        return arrivals;
    watch->last_look = look;

    for (size_t i = 0; i < watch->cpus->count; i++)
        if (has_been_away(&watch->cpus->items[i]))
            forget(&watch->cpus->items[i]);
    g_autoptr(GArray) online = kernel_online_cpus();
    for (size_t i = 0; i < online->len; i++) {
        int number = g_array_index(online, int, i);
        while (watch->cpus->count <= (size_t)number)
            watched_cpu_array_append(watch->cpus, (struct watched_cpu){.witness = -1});
        struct watched_cpu *cpu = &watch->cpus->items[number];
        if (cpu->is_known || (watch->needs_witnesses && !open_witness(cpu, number)))
            continue;
        cpu->is_known = true;
        cpu_array_append(arrivals, number);
    }
    return arrivals;
}
