#include "collector/lookahead/pacing/births.h"

#include "collector/system/cpu_rings.h"
#include "collector/system/procfs.h"
#include "collector/system/refusal.h"
#include "core/cursor.h"

#include <errno.h>
#include <time.h>
#include <unistd.h>

enum { RING_BYTES = 128 << 10, MOST_EVENTS = 512, MOST_WATCHED = 1 << 16 };

DEFINE_ARRAY(id_array, int);

struct births {
    const struct target *watched;
    struct perf_event_attr attr;
    cpu_watch *cpus;
    ring_array *rings;
    size_t next_ring;
    id_array *subjects; // As perf_event_open takes them: threads, a cgroup, or -1 for all.
    id_array *events;
    GHashTable *processes; // Those that are watched, by their own events or by inherited ones.
};

static bool is_cpu_wide(const struct target *watched) {
    return watched->kind == TARGET_MACHINE || watched->kind == TARGET_CGROUP;
}

// Returns 0 or an errno.
static int open_event(births *self, int subject, const struct ring *ring) {
    unsigned long flags = PERF_FLAG_FD_CLOEXEC;
    if (self->watched->kind == TARGET_CGROUP)
        flags |= PERF_FLAG_PID_CGROUP;
    int fd = kernel->open(&self->attr, subject, ring->cpu, -1, flags);
    if (fd < 0)
        return errno;
    id_array_append(self->events, fd);
    return kernel->ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ? errno : 0;
}

static fdotap_error *open_on_new_cpus(births *self) {
    g_autoptr(cpu_array) arrivals = cpu_watch_arrivals(self->cpus);
    TRY(cpu_rings_add(self->rings, arrivals, &self->attr, RING_BYTES));
    for (size_t i = 0; i < arrivals->count; i++) {
        const struct ring *ring = cpu_rings_find(self->rings, arrivals->items[i]);
        for (size_t j = 0; ring && j < self->subjects->count; j++) {
            int subject = self->subjects->items[j];
            int errnum = open_event(self, subject, ring);
            if (errnum && errnum != ESRCH && errnum != ENODEV)
                return refusal_of_open(errnum, "process tracking", &self->attr,
                                       is_cpu_wide(self->watched) ? -1 : subject);
        }
    }
    return NULL;
}

static void mark_watched(births *self, pid_t pid) {
    if (g_hash_table_size(self->processes) < MOST_WATCHED)
        g_hash_table_add(self->processes, GINT_TO_POINTER(pid));
}

fdotap_error *births_new(const struct target *watched, const struct lookahead_settings *settings,
                         births **ret) {
    g_autoptr(births) self = g_new(births, 1);
    *self = (births){
        .watched = watched,
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .size = sizeof self->attr,
                 .config = PERF_COUNT_SW_DUMMY,
                 .inherit = !is_cpu_wide(watched),
                 .exclude_kernel = true,
                 .exclude_hv = true,
                 .task = true,
                 .comm = settings->is_filtered,
                 .mmap = settings->only_binaries != NULL,
                 .sample_id_all = true,
                 .sample_type = PERF_SAMPLE_TIME,
                 .use_clockid = true,
                 .clockid = CLOCK_MONOTONIC,
                 .watermark = true,
                 .wakeup_watermark = 1},
        .cpus = cpu_watch_new(is_cpu_wide(watched)),
        .rings = ring_array_new(),
        .subjects = id_array_new(),
        .events = id_array_new(),
        .processes = g_hash_table_new(NULL, NULL),
    };
    if (is_cpu_wide(watched)) {
        id_array_append(self->subjects, watched->kind == TARGET_CGROUP ? watched->cgroup_fd : -1);
    } else if (watched->is_waiting) {
        id_array_append(self->subjects, g_array_index(watched->pids, pid_t, 0));
        mark_watched(self, self->subjects->items[0]);
    }
    TRY(open_on_new_cpus(self));
    *ret = g_steal_pointer(&self);
    return NULL;
}

void births_free(births *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->events->count; i++)
        kernel->close(self->events->items[i]);
    cpu_rings_free(self->rings);
    cpu_watch_free(self->cpus);
    id_array_free(self->subjects);
    id_array_free(self->events);
    g_hash_table_unref(self->processes);
    g_free(self);
}

void births_watch_process(births *self, pid_t pid) {
    if (is_cpu_wide(self->watched) || g_hash_table_contains(self->processes, GINT_TO_POINTER(pid)))
        return;
    g_autoptr(id_array) tids = id_array_new();
    procfs_add_threads(pid, &tids->raw);
    // Of a large pool, the oldest threads are the likeliest to make more.
    for (size_t i = 0; i < tids->count && self->events->count < MOST_EVENTS; i++) {
        for (size_t j = 0; j < self->rings->count; j++)
            open_event(self, tids->items[i], &self->rings->items[j]);
        id_array_append(self->subjects, tids->items[i]);
    }
    mark_watched(self, pid);
}

void births_follow_cpus(births *self) {
    fdotap_error_free(open_on_new_cpus(self)); // The census still finds what lives long enough.
}

void births_descriptors(const births *self, GArray *polled) {
    for (size_t i = 0; i < self->rings->count; i++)
        g_array_append_vals(polled, &(struct pollfd){self->rings->items[i].fd, POLLIN}, 1);
}

static bool decode(births *self, const struct perf_event_header *record, struct birth *ret) {
    bool is_change = record->type == PERF_RECORD_COMM || record->type == PERF_RECORD_MMAP;
    if (!is_change && record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_EXIT)
        return false;
    ret->kind = record->type == PERF_RECORD_EXIT ? BIRTH_EXITED : BIRTH_NEW;
    struct cursor body = cursor_over(record + 1, record->size - sizeof *record);
    ret->pid = (pid_t)cursor_le32(&body);
    if (is_change)
        ret->kind = BIRTH_CHANGED;
    else
        cursor_le32(&body); // The parent.
    ret->tid = (pid_t)cursor_le32(&body);
    cursor_seek(&body, body.size - sizeof ret->time);
    ret->time = cursor_le64(&body);
    if (ret->pid == ret->tid && ret->kind == BIRTH_EXITED)
        g_hash_table_remove(self->processes, GINT_TO_POINTER(ret->pid));
    else if (ret->pid == ret->tid && ret->kind == BIRTH_NEW && !is_cpu_wide(self->watched))
        mark_watched(self, ret->pid);
    // The kernel writes 0 for a thread outside our PID namespace.
    return ret->pid > 0 && ret->pid != getpid();
}

bool births_next(births *self, struct birth *ret) {
    for (; self->next_ring < self->rings->count; self->next_ring++) {
        struct ring *ring = &self->rings->items[self->next_ring];
        for (const struct perf_event_header *record; (record = ring_next(ring));)
            if (decode(self, record, ret))
                return true;
    }
    self->next_ring = 0;
    return false;
}
