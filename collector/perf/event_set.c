#include "collector/perf/event_set.h"

#include "collector/perf/features.h"
#include "collector/system/pmu.h"
#include "collector/system/procfs.h"
#include "collector/system/refusal.h"
#include "core/log.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

enum { ATTACH_ATTEMPTS = 3 };

static bool follows_threads(const struct target *watched) {
    return watched->kind == TARGET_COMMAND || watched->kind == TARGET_PROCESSES;
}

static void complete_attr(struct perf_event_attr *attr, const struct target *watched) {
    attr->size = sizeof *attr;
    attr->inherit = follows_threads(watched);
    attr->use_clockid = true;
    attr->clockid = CLOCK_MONOTONIC;
}

static struct perf_event_attr sampling_attr(const struct event_request *request,
                                            const struct target *watched) {
    struct perf_event_attr attr = request->attr;
    complete_attr(&attr, watched);
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr.sample_id_all = true;
    attr.read_format = READ_FORMAT_LOST;
    features_fit(&attr);
    uint64_t limit = kernel_number(INT64_MAX, "/proc/sys/kernel/perf_event_max_sample_rate");
    if (attr.freq && attr.sample_freq > limit) {
        log_warning("sampling at %" PRIu64 " Hz, the most that "
                    "kernel.perf_event_max_sample_rate allows",
                    limit);
        attr.sample_freq = limit;
    }
    return attr;
}

static void close_event(event_set *set, const struct opened *event) {
    struct {
        uint64_t count, lost; // The second stays 0 without READ_FORMAT_LOST.
    } values = {0};
    if (!event->is_leader && kernel->read(event->fd, &values, sizeof values) > 0) {
        set->count += values.count;
        set->lost += values.lost;
    }
    kernel->close(event->fd);
}

static bool contains(const cpu_array *cpus, int cpu) {
    for (size_t i = 0; i < cpus->count; i++)
        if (cpus->items[i] == cpu)
            return true;
    return false;
}

// NULL stands for all CPUs.
static void close_events(event_set *set, const cpu_array *cpus) {
    size_t kept = 0;
    for (size_t i = 0; i < set->events->count; i++) {
        struct opened event = set->events->items[i];
        if (!cpus || contains(cpus, event.cpu))
            close_event(set, &event);
        else
            set->events->items[kept++] = event;
    }
    g_array_set_size(&set->events->raw, kept);
}

// Returns the descriptor, or -1 with errno.
static int open_one(event_set *set, struct perf_event_attr attr, pid_t pid, int group,
                    struct opened opened) {
    unsigned long flags = PERF_FLAG_FD_CLOEXEC;
    if (set->watched->kind == TARGET_CGROUP)
        flags |= PERF_FLAG_PID_CGROUP;
    // A member of a group counts whenever its leader does.
    attr.disabled = attr.enable_on_exec = set->watched->is_waiting && group < 0;
    opened.fd = kernel->open(&attr, pid, opened.cpu, group, flags);
    if (opened.fd >= 0)
        opened_array_append(set->events, opened);
    return opened.fd;
}

// AMD's driver answers a precision that it cannot give with ENOENT, and others with EOPNOTSUPP.
static bool is_refusal_of_attr(int errnum) {
    return errnum == EINVAL || errnum == EOPNOTSUPP || errnum == ENOENT;
}

// Only the PMU knows what it takes, so the first event is tried with less and less precision, and
// then again without leaving out guests. A failure reports the least precision with all else asked.
static int open_first(event_set *set, pid_t pid, int group, struct opened opened) {
    int most = set->attr.precise_ip;
    int least = MIN(most, set->request.is_load_event);
    int errnum = 0;
    for (int excludes = set->attr.exclude_guest; excludes >= 0; excludes--) {
        for (int precision = most; precision >= least; precision--) {
            struct perf_event_attr attr = set->attr;
            attr.exclude_guest = excludes;
            attr.precise_ip = precision;
            int fd = open_one(set, attr, pid, group, opened);
            if (fd >= 0) {
                set->attr = attr;
                set->is_settled = true;
            }
            if (fd >= 0 || !is_refusal_of_attr(errno))
                return fd;
        }
        errnum = errnum ?: errno;
    }
    errno = errnum;
    return -1;
}

// Opens the event for one thread or cgroup on one CPU. Returns 0 or an errno.
static int open_on_cpu(event_set *set, pid_t pid, int cpu) {
    int group = -1;
    if (set->request.has_leader) {
        struct perf_event_attr leader = set->request.leader;
        complete_attr(&leader, set->watched);
        group = open_one(set, leader, pid, -1, (struct opened){.cpu = cpu, .is_leader = true});
        if (group < 0)
            return errno;
    }
    struct opened event = {.cpu = cpu};
    int fd = set->is_settled ? open_one(set, set->attr, pid, group, event)
                             : open_first(set, pid, group, event);
    const struct ring *ring = cpu_rings_find(set->rings, cpu);
    g_assert(ring);
    if (fd < 0 || kernel->ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
        return errno;
    return 0;
}

static int open_on_cpus(event_set *set, pid_t pid, const cpu_array *cpus) {
    for (size_t i = 0; i < cpus->count; i++) {
        int errnum = open_on_cpu(set, pid, cpus->items[i]);
        bool has_gone_offline = errnum == ENODEV && !follows_threads(set->watched);
        if (errnum && !has_gone_offline)
            return errnum;
    }
    return 0;
}

struct attachment {
    event_set *set;
    const cpu_array *cpus;
    bool is_late; // The recording is under way.
};

static bool was_named(const struct target *watched, pid_t tid) {
    for (size_t i = 0; i < watched->pids->len; i++)
        if (g_array_index(watched->pids, pid_t, i) == tid)
            return true;
    return false;
}

// Opens the event on the target's threads that are not in `seen`, and adds them to it. Without
// `do_open`, only tells whether there are any.
static fdotap_error *visit_new_threads(const struct attachment *job, GHashTable *seen, bool do_open,
                                       bool *ret_found) {
    event_set *set = job->set;
    g_autoptr(GArray) pids = target_processes(set->watched);
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(pid_t));
    for (size_t i = 0; i < pids->len; i++)
        procfs_add_threads(g_array_index(pids, pid_t, i), tids);
    *ret_found = false;
    for (size_t i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        if (!g_hash_table_add(seen, GINT_TO_POINTER(tid)))
            continue;
        *ret_found = true;
        int errnum = do_open ? open_on_cpus(set, tid, job->cpus) : 0;
        // A descendant may be another user's, or have exited meanwhile.
        bool is_foreign = errnum == EACCES && (job->is_late || !was_named(set->watched, tid));
        if (errnum && errnum != ESRCH && !is_foreign)
            return refusal_of_open(errnum, set->request.name, &set->attr, tid);
    }
    return NULL;
}

// A thread born while we attach may or may not have inherited the event, and opening it anyway
// could count it twice. So we start again, and only in the end prefer twice to never.
static fdotap_error *attach(const struct attachment *job) {
    for (int attempt = 1;; attempt++) {
        g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
        bool found;
        TRY(visit_new_threads(job, seen, true, &found));
        TRY(visit_new_threads(job, seen, attempt == ATTACH_ATTEMPTS, &found));
        if (!found || attempt == ATTACH_ATTEMPTS)
            break;
        close_events(job->set, job->cpus);
    }
    if (!job->set->events->count && !job->is_late)
        return error_new(FDOTAP_ERR_NOT_FOUND, "the processes to record have exited");
    return NULL;
}

static fdotap_error *cover_cpus(const struct attachment *job) {
    event_set *set = job->set;
    const struct target *watched = set->watched;
    close_events(set, job->cpus);
    TRY(cpu_rings_add(set->rings, job->cpus, &set->attr, set->request.ring_size));
    if (follows_threads(watched) && !watched->is_waiting)
        return attach(job);
    pid_t pid = watched->is_waiting ? g_array_index(watched->pids, pid_t, 0) : -1;
    pid_t pid_or_cgroup = watched->kind == TARGET_CGROUP ? watched->cgroup_fd : pid;
    int errnum = open_on_cpus(set, pid_or_cgroup, job->cpus);
    return errnum ? refusal_of_open(errnum, set->request.name, &set->attr, pid) : NULL;
}

// A PMU lists only those of its CPUs that are online, so it is asked anew.
static cpu_array *arrived_cpus(event_set *set) {
    g_autoptr(cpu_array) arrivals = cpu_watch_arrivals(set->cpus);
    if (!arrivals->count || !set->request.unit_name)
        return g_steal_pointer(&arrivals);
    g_autoptr(pmu) unit = pmu_find(set->request.unit_name);
    cpu_array *ours = cpu_array_new();
    for (size_t i = 0; unit && i < arrivals->count; i++)
        if (pmu_is_on_cpu(unit, arrivals->items[i]))
            cpu_array_append(ours, arrivals->items[i]);
    return ours;
}

fdotap_error *event_set_open(const struct event_request *request, const struct target *watched,
                             event_set **ret) {
    g_autoptr(event_set) set = g_new(event_set, 1);
    *set = (event_set){
        .request = *request,
        .attr = sampling_attr(request, watched),
        .watched = watched,
        .cpus = cpu_watch_new(!follows_threads(watched)),
        .rings = ring_array_new(),
        .events = opened_array_new(),
        .own_pid = follows_threads(watched) ? 0 : getpid(),
    };
    g_autoptr(cpu_array) cpus = arrived_cpus(set);
    if (cpus->count)
        TRY(cover_cpus(&(struct attachment){.set = set, .cpus = cpus}));
    set->layout = record_layout_of(&set->attr, request->name);
    set->layout.is_load_event = request->is_load_event;
    *ret = g_steal_pointer(&set);
    return NULL;
}

void event_set_free(event_set *set) {
    if (!set)
        return;
    close_events(set, NULL);
    opened_array_free(set->events);
    cpu_rings_free(set->rings);
    cpu_watch_free(set->cpus);
    g_free(set);
}

static void append_descriptors(const event_set *set, size_t first, GArray *descriptors) {
    for (size_t i = first; i < set->rings->count; i++)
        g_array_append_val(descriptors, set->rings->items[i].fd);
}

void event_set_descriptors(const event_set *set, GArray *descriptors) {
    append_descriptors(set, 0, descriptors);
}

bool event_set_follow_cpus(event_set *set, GArray *descriptors) {
    g_autoptr(cpu_array) cpus = arrived_cpus(set);
    if (!cpus->count)
        return false;
    size_t old_rings = set->rings->count;
    fdotap_error *err = cover_cpus(&(struct attachment){.set = set, .cpus = cpus, .is_late = true});
    log_survived(error_in(err, "CPU %d came online and is not recorded", cpus->items[0]));
    append_descriptors(set, old_rings, descriptors);
    return true;
}

struct visible_sink {
    struct event_sink sink, *next;
    event_set *set;
};

// The kernel writes 0 for a thread outside our PID namespace, and -1 for one already reaped.
static void take_visible(struct event_sink *sink, const struct event *event) {
    const struct visible_sink *visible = (const struct visible_sink *)sink;
    event_set *set = visible->set;
    if (event->kind == EVENT_SAMPLE) {
        set->samples++;
        set->branch_stacks += perf_sample_has_branch(&event->sample);
    }
    if (event->kind != EVENT_COUNTER &&
        (!event->pid || event->pid == UINT32_MAX || event->pid == set->own_pid))
        return;
    if (event->kind == EVENT_SAMPLE && set->request.access_weight) {
        struct event weighted = *event;
        weighted.sample.access_weight = set->request.access_weight;
        emit(visible->next, &weighted);
    } else {
        emit(visible->next, event);
    }
}

void event_set_drain(event_set *set, struct event_sink *sink) {
    struct visible_sink visible = {.sink.take = take_visible, .next = sink, .set = set};
    for (size_t i = 0; i < set->rings->count; i++) {
        struct ring *ring = &set->rings->items[i];
        for (const struct perf_event_header *record; (record = ring_next(ring));) {
            const uint64_t *words = (const uint64_t *)record; // LOST: the header, an id, a count.
            if (record->type == PERF_RECORD_LOST && record->size >= 3 * sizeof *words)
                set->lost_reported += words[2];
            perf_record_decode(&set->layout, record, record->size, &visible.sink);
        }
    }
}

void event_set_finish(event_set *set, struct event_sink *sink) {
    close_events(set, NULL);
    event_set_drain(set, sink);
    if (set->lost > set->lost_reported) {
        emit_counter(sink, COUNTER_LOST, set->lost - set->lost_reported);
        set->lost_reported = set->lost;
    }
}
