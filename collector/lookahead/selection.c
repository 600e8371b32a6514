#include "collector/lookahead/selection.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

struct fact {
    bool holds;
    uint64_t since;
};

struct process {
    struct fact has_name, has_binary;
};

struct selection {
    const char *const *commands, *const *binaries;
    pid_t self;
    GMutex lock;
    GHashTable *processes; // Process id to struct process.
};

struct selection *selection_new(const char *const *commands, const char *const *binaries) {
    struct selection *selection = g_new(struct selection, 1);
    *selection = (struct selection){
        .commands = commands && *commands ? commands : NULL,
        .binaries = binaries && *binaries ? binaries : NULL,
        .self = getpid(),
        .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    g_mutex_init(&selection->lock);
    return selection;
}

void selection_free(struct selection *selection) {
    g_hash_table_unref(selection->processes);
    g_mutex_clear(&selection->lock);
    g_free(selection);
}

bool selection_has_filters(const struct selection *selection) {
    return selection->commands || selection->binaries;
}

static bool matches(const char *const *patterns, const char *text) {
    for (; patterns && *patterns; patterns++)
        if (fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

static bool matches_binary(const char *const *patterns, const char *mapped_path) {
    g_autofree char *path = g_strdup(mapped_path);
    if (g_str_has_suffix(path, " (deleted)"))
        path[strlen(path) - strlen(" (deleted)")] = '\0';
    g_autofree char *name = g_path_get_basename(path);
    return matches(patterns, path) || matches(patterns, name);
}

static struct process *process_of(struct selection *selection, uint32_t pid) {
    struct process *process = g_hash_table_lookup(selection->processes, GUINT_TO_POINTER(pid));
    if (!process) {
        process = g_new0(struct process, 1);
        g_hash_table_insert(selection->processes, GUINT_TO_POINTER(pid), process);
    }
    return process;
}

static void learn(struct fact *fact, bool holds, uint64_t time) {
    if (time >= fact->since)
        *fact = (struct fact){holds, time};
}

void selection_observe(struct selection *selection, const struct event *event) {
    if (!selection_has_filters(selection))
        return;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&selection->lock);
    if (event->kind == EVENT_FORK && event->fork.parent_pid != event->pid) {
        struct process parent = {0};
        if (!event->fork.is_existing)
            parent = *process_of(selection, event->fork.parent_pid);
        struct process *child = process_of(selection, event->pid);
        learn(&child->has_name, parent.has_name.holds, event->time);
        learn(&child->has_binary, parent.has_binary.holds, event->time);
    } else if (event->kind == EVENT_NAME && event->tid == event->pid) {
        struct process *process = process_of(selection, event->pid);
        learn(&process->has_name, matches(selection->commands, event->name.text), event->time);
        if (event->name.is_exec)
            learn(&process->has_binary, false, event->time);
    } else if (event->kind == EVENT_MAPPING && event->mapping.is_code &&
               matches_binary(selection->binaries, event->mapping.path)) {
        learn(&process_of(selection, event->pid)->has_binary, true, event->time);
    }
}

bool selection_includes(struct selection *selection, pid_t pid) {
    if (pid <= 0 || pid == selection->self) // 0 is idle, or outside our PID namespace.
        return false;
    if (!selection_has_filters(selection))
        return true;
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&selection->lock);
    const struct process *process = g_hash_table_lookup(selection->processes, GINT_TO_POINTER(pid));
    return process && (!selection->commands || process->has_name.holds) &&
           (!selection->binaries || process->has_binary.holds);
}

// An exit event tells of one thread only, and the others may outlive the first.
static gboolean has_ended(void *pid, void *process, void *unused) {
    return getpgid(GPOINTER_TO_INT(pid)) < 0 && errno == ESRCH;
}

void selection_forget_ended(struct selection *selection) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&selection->lock);
    g_hash_table_foreach_remove(selection->processes, has_ended, NULL);
}
