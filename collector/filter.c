#include "collector/filter.h"

#include "core/clock.h"
#include "core/kernel_image.h"

#include <errno.h>
#include <fnmatch.h>
#include <unistd.h>

enum { LONGEST_NAME = 15 };
#define SWEEP_INTERVAL_NS UINT64_C(5000000000)

static bool is_empty(const char *const *patterns) {
    return !patterns || !*patterns;
}

// A name such as "a[1]" is no pattern for itself.
static bool matches(const char *pattern, const char *text) {
    return g_str_equal(pattern, text) || fnmatch(pattern, text, 0) == 0;
}

bool filter_wants_name(const char *const *patterns, const char *name) {
    if (is_empty(patterns))
        return true;
    bool may_be_cut = strlen(name) == LONGEST_NAME;
    for (; *patterns; patterns++)
        if (matches(*patterns, name) || (may_be_cut && g_str_has_prefix(*patterns, name)))
            return true;
    return false;
}

bool filter_wants_binary(const char *const *patterns, const char *path) {
    if (is_empty(patterns))
        return true;
    g_autofree char *whole = g_strdup(path);
    strip_deleted_suffix(whole);
    const char *slash = strrchr(whole, '/');
    for (; *patterns; patterns++)
        if (matches(*patterns, whole) || (slash && matches(*patterns, slash + 1)))
            return true;
    return false;
}

struct process {
    bool has_wanted_name, has_wanted_binary;
    bool has_program, has_wanted_program;
    bool was_missing; // At the last sweep.
};

struct filter {
    struct event_sink sink, *next;
    const char *const *commands, *const *binaries;
    GHashTable *processes; // Process id to struct process.
    uint64_t next_sweep;
    bool wants_kernel; // It is among the binaries, and every process runs it.
};

// An exit event tells of one thread only, so the system is asked. The last events of a process may
// still be on their way, which is why it gets until the next sweep.
static gboolean is_long_gone(void *pid, void *value, void *unused) {
    struct process *process = value;
    bool was_missing = process->was_missing;
    process->was_missing = getpgid(GPOINTER_TO_INT(pid)) < 0 && errno == ESRCH;
    return was_missing && process->was_missing;
}

static void sweep_if_due(filter *self) {
    uint64_t now = monotonic_ns();
    if (now < self->next_sweep)
        return;
    g_hash_table_foreach_remove(self->processes, is_long_gone, NULL);
    self->next_sweep = now + SWEEP_INTERVAL_NS;
}

static struct process known_of(const filter *self, uint32_t pid) {
    const struct process *process = g_hash_table_lookup(self->processes, GUINT_TO_POINTER(pid));
    return process ? *process : (struct process){0};
}

static void remember(filter *self, uint32_t pid, struct process process) {
    process.was_missing = false;
    g_hash_table_insert(self->processes, GUINT_TO_POINTER(pid),
                        g_memdup2(&process, sizeof process));
    sweep_if_due(self);
}

static bool wants_process(const filter *self, uint32_t pid) {
    struct process process = known_of(self, pid);
    return (is_empty(self->commands) || process.has_wanted_name) &&
           (is_empty(self->binaries) || process.has_wanted_binary || self->wants_kernel);
}

static void take_name(filter *self, const struct event *event) {
    struct process process = event->name.is_exec ? (struct process){0} : known_of(self, event->pid);
    process.has_wanted_name = filter_wants_name(self->commands, event->name.text);
    remember(self, event->pid, process);
}

static void learn_of_file(struct process *process, bool is_wanted) {
    process->has_wanted_binary |= is_wanted;
    if (!process->has_program) // The kernel maps the program first.
        process->has_wanted_program = is_wanted;
    process->has_program = true;
}

static void take_snapshot(filter *self, const struct event *event) {
    struct process process = {0};
    if (*event->snapshot.program)
        learn_of_file(&process, filter_wants_binary(self->binaries, event->snapshot.program));
    remember(self, event->pid, process);
}

static void pass_code_mapping(filter *self, const struct event *event) {
    struct process process = known_of(self, event->pid);
    // Code without a file may be the program's own, moved to huge pages.
    bool is_wanted = process.has_wanted_program;
    if (event->pid == KERNEL_PID) {
        is_wanted = filter_wants_binary(self->binaries, KERNEL_PATH);
        self->wants_kernel = is_wanted;
    } else if (mapping_has_file(&event->mapping)) {
        is_wanted = filter_wants_binary(self->binaries, event->mapping.path);
        learn_of_file(&process, is_wanted);
        remember(self, event->pid, process);
    }
    struct event marked = *event;
    marked.mapping.is_excluded = !is_wanted;
    emit(self->next, &marked);
}

static void take(struct event_sink *sink, const struct event *event) {
    filter *self = (filter *)sink;
    switch (event->kind) {
    case EVENT_SAMPLE:
    case EVENT_ALLOCATION:
        if (!wants_process(self, event->pid))
            return;
        break;
    case EVENT_MAPPING:
        if (event->mapping.is_code && !is_empty(self->binaries)) {
            pass_code_mapping(self, event);
            return;
        }
        break;
    case EVENT_FORK:
        if (event->fork.parent_pid != event->pid)
            remember(self, event->pid, known_of(self, event->fork.parent_pid));
        break;
    case EVENT_NAME:
        if (event->tid == event->pid)
            take_name(self, event);
        break;
    case EVENT_SNAPSHOT:
        take_snapshot(self, event);
        break;
    default:
        break;
    }
    emit(self->next, event);
}

filter *filter_new(const char *const *commands, const char *const *binaries,
                   struct event_sink *next) {
    filter *self = g_new(filter, 1);
    *self = (filter){
        .sink = {take},
        .next = next,
        .commands = commands,
        .binaries = binaries,
        .processes = g_hash_table_new_full(NULL, NULL, NULL, g_free),
    };
    return self;
}

void filter_free(filter *self) {
    if (self)
        g_hash_table_unref(self->processes);
    g_free(self);
}

struct event_sink *filter_sink(filter *self) {
    return is_empty(self->commands) && is_empty(self->binaries) ? self->next : &self->sink;
}
