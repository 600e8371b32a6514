#include "collector/record/run_facts.h"

#include "core/clock.h"
#include "core/log.h"

#include <unistd.h>

#define LOOK_INTERVAL_NS UINT64_C(90000000)

void run_facts_begin(struct run_facts *facts, const struct fdotap_record_options *options,
                     const target *watched) {
    *facts = (struct run_facts){.options = options};
    facts->has_cpu_times = target_cpu_times(watched, &facts->first_cpu_times);
}

void run_facts_deinit(struct run_facts *facts) {
    g_free(facts->closed_program);
}

void run_facts_take(struct run_facts *facts, const struct event *event) {
    facts->samples_before_filter += event->kind == EVENT_SAMPLE;
    facts->was_denied |=
        event->kind == EVENT_COUNTER && g_str_equal(event->counter.name, COUNTER_DENIED_THREADS);
}

void run_facts_note_closed_program(struct run_facts *facts, const char *name) {
    if (!name || facts->closed_program)
        return;
    facts->closed_program = g_strdup(name);
    log_warning("%s is not recorded: the kernel hides a program that is set-user-ID, set-group-ID "
                "or not dumpable; record a plain copy of it%s",
                name, geteuid() ? ", or record as root" : "");
}

bool run_facts_suspect_closed_program(const struct run_facts *facts, const target *watched) {
    return watched->kind == TARGET_COMMAND && !facts->samples_before_filter &&
           !facts->closed_program;
}

// The name of the first of these processes that we may not look into, or NULL.
static char *first_closed_program(const GArray *pids) {
    char *name = NULL;
    for (size_t i = 0; !name && i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        name = procfs_is_denied(pid) ? procfs_status(pid, "Name") : NULL;
    }
    return name;
}

void run_facts_look_for_closed_program(struct run_facts *facts, const target *watched) {
    uint64_t now = monotonic_ns();
    if (now < facts->next_look || facts->closed_program || watched->kind != TARGET_COMMAND ||
        (facts->samples_before_filter && !facts->was_denied))
        return;
    facts->next_look = now + LOOK_INTERVAL_NS;
    facts->was_denied = false;
    g_autoptr(GArray) pids = target_processes(watched);
    g_autofree char *name = first_closed_program(pids);
    run_facts_note_closed_program(facts, name);
}

static void measure_cpu_times(struct run_facts *facts, const target *watched) {
    struct cpu_times first = facts->first_cpu_times, last;
    // A descendant that a stranger has reaped takes its time out of the sum.
    facts->has_cpu_times = facts->has_cpu_times && target_cpu_times(watched, &last) &&
                           last.user >= first.user && last.system >= first.system;
    if (facts->has_cpu_times)
        facts->cpu_times = (struct cpu_times){.user = last.user - first.user,
                                              .system = last.system - first.system};
}

void run_facts_end(struct run_facts *facts, target *watched) {
    measure_cpu_times(facts, watched);
    if (facts->samples_before_filter || !watched->pids->len)
        return;
    bool has_ended = target_has_ended(watched);
    g_autoptr(GArray) pids = target_processes(watched);
    for (size_t i = 0; has_ended && i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        struct procfs_stat state;
        facts->orphans += procfs_read_stat(pid, pid, &state) && state.memory_size;
    }
    if (!facts->closed_program)
        facts->closed_program = first_closed_program(pids);
}
