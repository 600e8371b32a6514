#include "collector/lookahead/pacing/census.h"

#include "collector/system/procfs.h"
#include "collector/system/schedstat.h"
#include "core/clock.h"
#include "core/numbers.h"
#include "core/sorted.h"

struct known_thread {
    pid_t tid;
    uint64_t cpu_time, growth;
};
DEFINE_ARRAY(thread_array, struct known_thread);

struct process {
    uint64_t cpu_time, children_faults, round;
    thread_array *threads; // In order of id. Empty if it is not wanted.
};

struct census {
    const struct target *watched;
    const struct lookahead_settings *settings;
    snapshots *snapshots;
    GHashTable *processes; // By id.
    uint64_t round, taken_at;
};

static void free_process(void *process) {
    thread_array_free(((struct process *)process)->threads);
    g_free(process);
}

census *census_new(const struct target *watched, const struct lookahead_settings *settings,
                   snapshots *processes) {
    census *self = g_new(census, 1);
    *self = (census){.watched = watched,
                     .settings = settings,
                     .snapshots = processes,
                     .processes = g_hash_table_new_full(NULL, NULL, NULL, free_process)};
    return self;
}

void census_free(census *self) {
    g_hash_table_unref(self->processes);
    g_free(self);
}

static bool is_wanted(const census *self, pid_t pid, const struct procfs_stat *state) {
    // The kernel's own threads have no memory, and neither has a first thread that has exited.
    if (!state->memory_size && state->thread_count <= 1)
        return false;
    if (!self->settings->is_filtered)
        return true;
    g_autoptr(snapshot) taken = snapshots_refresh(self->snapshots, pid);
    return taken && taken->is_wanted;
}

static int compare_ids(const void *a, const void *b) {
    return COMPARE(*(const pid_t *)a, *(const pid_t *)b);
}

// Says whether there is a thread that was not there before.
static bool read_threads(pid_t pid, struct process *process) {
    g_autoptr(thread_array) before = process->threads;
    g_autoptr(pid_array) tids = pid_array_new();
    procfs_add_threads(pid, &tids->raw);
    g_array_sort(&tids->raw, compare_ids);
    process->threads = thread_array_new();
    bool has_new = false;
    for (size_t i = 0; i < tids->count; i++) {
        pid_t tid = tids->items[i];
        struct schedstat clock;
        if (!schedstat_of(pid, tid, &clock))
            continue;
        const struct known_thread *known = FIND_SORTED(before->items, before->count, .tid, tid);
        uint64_t earlier = known ? MIN(known->cpu_time, clock.cpu_time) : 0;
        has_new |= !known;
        thread_array_append(process->threads,
                            (struct known_thread){.tid = tid,
                                                  .cpu_time = clock.cpu_time,
                                                  .growth = clock.cpu_time - earlier});
    }
    return has_new;
}

static struct process *find_process(const census *self, pid_t pid) {
    return g_hash_table_lookup(self->processes, GINT_TO_POINTER(pid));
}

static struct process *visit(census *self, pid_t pid, pid_array *parents) {
    struct process *process = find_process(self, pid);
    bool is_new = !process;
    if (is_new) {
        process = g_new(struct process, 1);
        *process = (struct process){.threads = thread_array_new()};
        g_hash_table_insert(self->processes, GINT_TO_POINTER(pid), process);
    }
    uint64_t cpu_time = process_cpu_ns(pid);
    bool has_run = is_new || cpu_time != process->cpu_time;
    process->cpu_time = cpu_time;
    process->round = self->round;
    for (size_t i = 0; i < process->threads->count; i++)
        process->threads->items[i].growth = 0;
    struct procfs_stat state;
    if (!has_run || !procfs_read_stat(pid, pid, &state))
        return process;

    bool is_parent = is_new || state.children_faults != process->children_faults;
    process->children_faults = state.children_faults;
    if (is_wanted(self, pid, &state))
        is_parent |= read_threads(pid, process);
    else
        g_array_set_size(&process->threads->raw, 0);
    if (is_parent && self->round > 1)
        pid_array_append(parents, pid);
    if (is_new && self->round > 1 && find_process(self, state.parent))
        pid_array_append(parents, state.parent);
    return process;
}

static gboolean has_gone(void *pid, void *process, void *self) {
    return ((struct process *)process)->round != ((census *)self)->round;
}

// The first census has only each thread's whole life to go by, so it tells how the threads compare
// and takes them to use one CPU together.
static void scale_first_usage(candidate_array *threads) {
    double total = 0;
    for (size_t i = 0; i < threads->count; i++)
        total += threads->items[i].usage;
    for (size_t i = 0; total && i < threads->count; i++)
        threads->items[i].usage /= total;
}

candidate_array *census_take(census *self, uint64_t now, pid_array *parents) {
    double elapsed = (double)MAX(now - self->taken_at, 1);
    self->taken_at = now;
    self->round++;
    candidate_array *threads = candidate_array_new();
    g_autoptr(GArray) pids = target_processes(self->watched);
    for (size_t i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        const thread_array *known = visit(self, pid, parents)->threads;
        for (size_t j = 0; j < known->count; j++) {
            double usage = (double)known->items[j].growth / elapsed;
            candidate_array_append(
                threads,
                (struct candidate){.pid = pid, .tid = known->items[j].tid, .usage = usage});
        }
    }
    g_hash_table_foreach_remove(self->processes, has_gone, self);
    if (self->round == 1)
        scale_first_usage(threads);
    return threads;
}
