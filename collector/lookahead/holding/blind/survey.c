#include "collector/lookahead/holding/blind/survey.h"

#include "collector/system/procfs.h"

struct known_thread {
    uint64_t round, cpu_time;
};

struct known_process {
    uint64_t round;
    struct procfs_stat described; // As it was when its mappings were last reported.
    bool is_wanted;
};

struct survey {
    const struct target *watched;
    outbox *box;
    snapshots *snapshots;
    uint64_t round;
    GHashTable *threads, *processes; // By id.
    struct survey_result result;
    int runnable;
};

survey *survey_new(const struct target *watched, outbox *box, snapshots *processes) {
    survey *self = g_new(survey, 1);
    *self = (survey){.watched = watched,
                     .box = box,
                     .snapshots = processes,
                     .threads = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                     .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return self;
}

void survey_free(survey *self) {
    g_hash_table_unref(self->threads);
    g_hash_table_unref(self->processes);
    g_free(self);
}

static void *find_or_add(GHashTable *table, pid_t id, size_t size) {
    void *value = g_hash_table_lookup(table, GINT_TO_POINTER(id));
    if (!value)
        g_hash_table_insert(table, GINT_TO_POINTER(id), value = g_malloc0(size));
    return value;
}

static bool has_changed(const struct procfs_stat *a, const struct procfs_stat *b) {
    return a->code_start != b->code_start || a->stack_start != b->stack_start ||
           a->memory_size != b->memory_size;
}

static void describe(survey *self, pid_t pid, struct known_process *process,
                     const struct procfs_stat *state) {
    process->described = *state;
    struct snapshot *taken = snapshots_take(self->snapshots, pid);
    process->is_wanted = taken && taken->is_wanted;
    if (taken)
        outbox_put_snapshot(self->box, pid, taken);
}

static void visit_thread(survey *self, pid_t pid, pid_t tid, struct known_process *process) {
    struct procfs_stat state;
    if (!procfs_read_stat(pid, tid, &state) || !state.memory_size)
        return;
    if (has_changed(&state, &process->described))
        describe(self, pid, process, &state);
    struct known_thread *thread = find_or_add(self->threads, tid, sizeof *thread);
    // What a thread ran before the first round is not ours to spend.
    if (process->is_wanted && self->round > 1 && state.cpu_time > thread->cpu_time)
        self->result.cpu_time += state.cpu_time - thread->cpu_time;
    *thread = (struct known_thread){.round = self->round, .cpu_time = state.cpu_time};
    // Each runnable thread may replace the pick, so that all are as likely.
    if (process->is_wanted && state.is_runnable && g_random_int_range(0, ++self->runnable) == 0) {
        self->result.pid = pid;
        self->result.tid = tid;
    }
}

static void visit_process(survey *self, pid_t pid) {
    struct known_process *process = find_or_add(self->processes, pid, sizeof *process);
    process->round = self->round;
    g_autoptr(GArray) tids = g_array_new(FALSE, FALSE, sizeof(pid_t));
    procfs_add_threads(pid, tids);
    for (size_t i = 0; i < tids->len; i++)
        visit_thread(self, pid, g_array_index(tids, pid_t, i), process);
}

static gboolean thread_has_ended(void *tid, void *thread, void *self) {
    return ((struct known_thread *)thread)->round != ((survey *)self)->round;
}

static gboolean process_has_ended(void *pid, void *process, void *argument) {
    survey *self = argument;
    if (((struct known_process *)process)->round == self->round)
        return FALSE;
    outbox_put_exit(self->box, GPOINTER_TO_INT(pid));
    snapshots_forget(self->snapshots, GPOINTER_TO_INT(pid));
    return TRUE;
}

struct survey_result survey_take(survey *self) {
    self->result = (struct survey_result){0};
    self->runnable = 0;
    self->round++;
    g_autoptr(GArray) pids = target_processes(self->watched);
    for (size_t i = 0; i < pids->len; i++)
        visit_process(self, g_array_index(pids, pid_t, i));
    g_hash_table_foreach_remove(self->threads, thread_has_ended, self);
    g_hash_table_foreach_remove(self->processes, process_has_ended, self);
    return self->result;
}
