#include "collector/record/label_tracker.h"

#include "collector/system/procfs.h"
#include "collector/system/workload.h"
#include "core/clock.h"
#include "core/labels.h"
#include "core/log.h"

#define CHECK_INTERVAL_NS UINT64_C(1000000000)
#define SWEEP_INTERVAL_NS UINT64_C(5000000000)

// What the processes with the same cgroups share.
struct workload {
    char *cgroups, *labels;
    bool is_selected;
    uint64_t next_lookup; // Of the names that were missing. UINT64_MAX if none was.
};

struct process {
    char *cgroups, *labels; // Interned GRefString. They stay while the workload's labels change.
    bool is_selected;
    bool was_missing; // At the last sweep.
    uint64_t next_check;
};

struct label_tracker {
    struct event_sink sink, *next;
    const struct fdotap_record_options *options;
    const char *labels;
    label_router *router;
    GHashTable *processes; // Process id to struct process.
    GHashTable *workloads; // Cgroups to struct workload.
    uint64_t next_sweep;
    bool has_warned;
};

static void free_workload(void *data) {
    struct workload *workload = data;
    g_ref_string_release(workload->cgroups);
    g_ref_string_release(workload->labels);
    g_free(workload);
}

static void free_process(void *data) {
    struct process *process = data;
    g_ref_string_release(process->cgroups);
    g_ref_string_release(process->labels);
    g_free(process);
}

static void warn_of_nameless_pod(label_tracker *self, const char *labels) {
    g_autofree char *pod = labels_get(labels, LABEL_POD);
    g_autofree char *workload = labels_get(labels, LABEL_WORKLOAD);
    if (!pod || workload || self->has_warned)
        return;
    self->has_warned = true;
    log_warning("pod %s has no name in %s/var/log/pods, so it gets no namespace or service; mount "
                "the host's /var/log, and name its root with --host-root",
                pod, self->options->host_root ?: "");
}

static const struct workload *workload_of(label_tracker *self, const char *cgroups) {
    struct workload *workload = g_hash_table_lookup(self->workloads, cgroups);
    uint64_t now = monotonic_ns();
    if (workload && now < workload->next_lookup)
        return workload;
    g_autofree char *labels = g_strdup(self->labels);
    bool is_complete = workload_add_labels(&labels, cgroups, self->options->host_root);
    if (!is_complete)
        warn_of_nameless_pod(self, labels);
    workload = g_new(struct workload, 1);
    *workload = (struct workload){
        .cgroups = g_ref_string_new_intern(cgroups),
        .labels = g_ref_string_new_intern(labels),
        .is_selected = selector_matches(self->options->select, labels),
        .next_lookup = is_complete ? UINT64_MAX : now + CHECK_INTERVAL_NS,
    };
    g_hash_table_replace(self->workloads, workload->cgroups, workload);
    return workload;
}

static struct process *put_process(label_tracker *self, uint32_t pid, char *cgroups, char *labels,
                                   bool is_selected) {
    struct process *process = g_new(struct process, 1);
    *process = (struct process){.cgroups = g_ref_string_acquire(cgroups),
                                .labels = g_ref_string_acquire(labels),
                                .is_selected = is_selected};
    g_hash_table_insert(self->processes, GUINT_TO_POINTER(pid), process);
    return process;
}

// The kernel shows a process that is exiting in the root of each version 1 hierarchy.
static bool has_exited(uint32_t pid) {
    struct procfs_stat state;
    return !procfs_read_stat((pid_t)pid, (pid_t)pid, &state) || !state.memory_size;
}

// `known` may be NULL, and is freed if the result is another.
static struct process *look_up(label_tracker *self, uint32_t pid, struct process *known) {
    g_autofree char *cgroups = workload_cgroups((pid_t)pid);
    if (known && (!cgroups || (!g_str_equal(cgroups, known->cgroups) && has_exited(pid))))
        return known;
    const struct workload *found = workload_of(self, cgroups ?: "");
    if (known && found->cgroups == known->cgroups && found->labels == known->labels)
        return known;
    return put_process(self, pid, found->cgroups, found->labels, found->is_selected);
}

static struct process *check_for_move(label_tracker *self, const struct event *event,
                                      struct process *known) {
    g_autoptr(GRefString) before = g_ref_string_acquire(known->labels);
    struct process *process = look_up(self, event->pid, known);
    process->next_check = event->time + CHECK_INTERVAL_NS;
    if (process->labels != before && process->is_selected) {
        label_router_choose(self->router, process->labels);
        bool with_data = self->options->flags & FDOTAP_RECORD_LOADS;
        procfs_describe((pid_t)event->pid, event->time, with_data, self->next);
    }
    return process;
}

static struct process *find(const label_tracker *self, uint32_t pid) {
    return g_hash_table_lookup(self->processes, GUINT_TO_POINTER(pid));
}

static const struct process *process_of(label_tracker *self, const struct event *event) {
    if (event->kind == EVENT_FORK && event->fork.parent_pid != event->pid) {
        struct process *parent = find(self, event->fork.parent_pid);
        if (parent)
            return put_process(self, event->pid, parent->cgroups, parent->labels,
                               parent->is_selected);
    }
    struct process *known = find(self, event->pid);
    bool starts_afresh =
        event->kind == EVENT_SNAPSHOT || (event->kind == EVENT_NAME && event->name.is_exec);
    if (!known || starts_afresh)
        return look_up(self, event->pid, known);
    if (event->kind == EVENT_SAMPLE && event->time >= known->next_check)
        return check_for_move(self, event, known);
    return known;
}

static void take(struct event_sink *sink, const struct event *event) {
    label_tracker *self = (label_tracker *)sink;
    if (event->kind != EVENT_COUNTER && !event_concerns_all(event)) {
        const struct process *process = process_of(self, event);
        if (!process->is_selected)
            return;
        label_router_choose(self->router, process->labels);
    }
    emit(self->next, event);
}

label_tracker *label_tracker_new(const struct fdotap_record_options *options, const char *labels,
                                 label_router *router, struct event_sink *next) {
    label_tracker *self = g_new(label_tracker, 1);
    *self = (label_tracker){
        .sink = {take},
        .next = next,
        .options = options,
        .labels = labels,
        .router = router,
        .processes = g_hash_table_new_full(NULL, NULL, NULL, free_process),
        .workloads = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_workload),
    };
    return self;
}

void label_tracker_free(label_tracker *self) {
    if (!self)
        return;
    g_hash_table_unref(self->processes);
    g_hash_table_unref(self->workloads);
    g_free(self);
}

struct event_sink *label_tracker_sink(label_tracker *self) {
    const struct fdotap_record_options *options = self->options;
    bool is_needed = options->flags & FDOTAP_RECORD_ALL || options->cgroup ||
                     !selector_is_empty(options->select);
    return is_needed ? &self->sink : self->next;
}

static gboolean is_long_gone(void *pid, void *process, void *unused) {
    return procfs_is_long_gone(GPOINTER_TO_INT(pid), &((struct process *)process)->was_missing);
}

static gboolean is_not_in(void *key, void *value, void *set) {
    return !g_hash_table_contains(set, key);
}

void label_tracker_sweep(label_tracker *self) {
    uint64_t now = monotonic_ns();
    if (now < self->next_sweep)
        return;
    self->next_sweep = now + SWEEP_INTERVAL_NS;
    g_hash_table_foreach_remove(self->processes, is_long_gone, NULL);
    g_autoptr(GHashTable) labels = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) cgroups = g_hash_table_new(NULL, NULL);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, self->processes);
    for (struct process *process; g_hash_table_iter_next(&iterator, NULL, (void **)&process);) {
        g_hash_table_add(labels, process->labels);
        g_hash_table_add(cgroups, process->cgroups);
    }
    g_hash_table_foreach_remove(self->workloads, is_not_in, cgroups);
    label_router_keep_only(self->router, labels);
}
