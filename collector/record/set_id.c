#include "collector/record/set_id.h"

#include "collector/system/procfs.h"

struct set_id_watch {
    struct event_sink sink, *next;
    GHashTable *starting; // Process id to name, between an exec and the first mapping.
    bool has_reachable;
    char *missed;
};

// True if the process is still there.
static bool note_loss(set_id_watch *self, pid_t pid, const char *name) {
    struct procfs_stat state;
    bool is_running = procfs_read_stat(pid, pid, &state) && state.memory_size;
    if (is_running && !procfs_is_denied(pid)) {
        self->has_reachable = true;
    } else {
        g_free(self->missed);
        self->missed = g_strdup(name);
    }
    return is_running;
}

static void take(struct event_sink *sink, const struct event *event) {
    set_id_watch *self = (set_id_watch *)sink;
    void *pid = GUINT_TO_POINTER(event->pid);
    bool is_false_exit = false;
    if (event->kind == EVENT_NAME && event->name.is_exec) {
        g_hash_table_insert(self->starting, pid, g_strdup(event->name.text));
    } else if (event->kind == EVENT_MAPPING || event->kind == EVENT_FORK) {
        g_hash_table_remove(self->starting, pid);
    } else if (event->kind == EVENT_EXIT && event->tid == event->pid) {
        const char *name = g_hash_table_lookup(self->starting, pid);
        is_false_exit = name && note_loss(self, (pid_t)event->pid, name);
        g_hash_table_remove(self->starting, pid);
    }
    if (!is_false_exit)
        emit(self->next, event);
}

set_id_watch *set_id_watch_new(struct event_sink *next) {
    set_id_watch *self = g_new(set_id_watch, 1);
    *self = (set_id_watch){
        .sink = {take},
        .next = next,
        .starting = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return self;
}

void set_id_watch_free(set_id_watch *self) {
    if (!self)
        return;
    g_hash_table_unref(self->starting);
    g_free(self->missed);
    g_free(self);
}

struct event_sink *set_id_watch_sink(set_id_watch *self) {
    return &self->sink;
}

bool set_id_watch_take_reachable(set_id_watch *self) {
    bool has_reachable = self->has_reachable;
    self->has_reachable = false;
    return has_reachable;
}

const char *set_id_watch_missed(const set_id_watch *self) {
    return self->missed;
}
