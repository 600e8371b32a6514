#include "collector/perf/event_set.h"

#include "collector/system/procfs.h"
#include "collector/system/refusal.h"
#include "core/log.h"

#include <errno.h>
#include <inttypes.h>
#include <time.h>
#include <unistd.h>

// PERF_FORMAT_LOST, which headers older than Linux 6.0 lack.
#define READ_FORMAT_LOST (1U << 4)

enum { ATTACH_ATTEMPTS = 3 };

// Takes one step back toward what an older kernel or a lesser PMU accepts.
static bool weaken(struct perf_event_attr *attr, int errnum, bool is_load_event) {
    unsigned least_precision = is_load_event;
    if (errnum == EINVAL && attr->read_format) {
        attr->read_format = 0;
    } else if (errnum == EINVAL && attr->build_id) {
        attr->build_id = false;
    } else if (errnum == EINVAL && attr->sample_type & PERF_SAMPLE_WEIGHT_STRUCT) {
        attr->sample_type ^= PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_WEIGHT;
    } else if ((errnum == EINVAL || errnum == EOPNOTSUPP) && attr->precise_ip > least_precision) {
        attr->precise_ip--;
    } else if (errnum == EINVAL && attr->exclude_guest) {
        attr->exclude_guest = false;
    } else {
        return false;
    }
    return true;
}

static void complete_attr(struct perf_event_attr *attr, const struct target *watched) {
    attr->size = sizeof *attr;
    attr->inherit = watched->kind == TARGET_COMMAND || watched->kind == TARGET_PROCESSES;
    attr->disabled = attr->enable_on_exec = watched->is_waiting;
    attr->use_clockid = true;
    attr->clockid = CLOCK_MONOTONIC;
}

static struct perf_event_attr sampling_attr(const struct event_request *request,
                                            const struct target *watched) {
    struct perf_event_attr attr = request->attr;
    complete_attr(&attr, watched);
    if (request->leader) // A member counts whenever its leader does.
        attr.disabled = attr.enable_on_exec = false;
    attr.sample_type |= PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
    attr.sample_id_all = true;
    attr.read_format = READ_FORMAT_LOST;
    uint64_t limit = kernel_number(INT64_MAX, "/proc/sys/kernel/perf_event_max_sample_rate");
    if (attr.freq && attr.sample_freq > limit) {
        log_warning("sampling at %" PRIu64 " Hz, the most that "
                    "kernel.perf_event_max_sample_rate allows",
                    limit);
        attr.sample_freq = limit;
    }
    return attr;
}

static void close_all(GArray *descriptors) {
    for (size_t i = 0; i < descriptors->len; i++)
        kernel->close(g_array_index(descriptors, int, i));
    g_array_set_size(descriptors, 0);
}

void event_set_detach(event_set *set) {
    close_all(set->events);
    close_all(set->leaders);
    close_all(set->namers);
}

static void close_rings(event_set *set) {
    for (size_t i = 0; i < set->ring_count; i++) {
        ring_unmap(&set->rings[i]);
        kernel->close(set->rings[i].fd);
    }
    set->ring_count = 0;
}

// Each ring belongs to an idle event on our own thread. One on a thread of the target would hang
// up when that thread exits, and wake poll for ever after.
static int open_ring_owner(const struct perf_event_attr *writer, size_t ring_size, int cpu,
                           struct perf_event_attr *ret) {
    bool chooses_bytes = writer->watermark && writer->wakeup_watermark;
    *ret = (struct perf_event_attr){
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof *ret,
        .config = PERF_COUNT_SW_DUMMY,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .write_backward = writer->write_backward,
        .watermark = true,
        .wakeup_watermark = chooses_bytes ? writer->wakeup_watermark : ring_size / 4,
    };
    return kernel->open(ret, 0, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

// All rings shrink together, so that the first CPUs do not use up the locked memory.
static fdotap_error *open_rings(event_set *set, const GArray *cpus, size_t ring_size) {
    size_t page_size = sysconf(_SC_PAGESIZE);
    size_t pages = MAX(ring_size / page_size, 1);
    for (size_t i = 0; i < cpus->len;) {
        int cpu = g_array_index(cpus, int, i++);
        struct perf_event_attr attr;
        int fd = open_ring_owner(&set->attr, pages * page_size, cpu, &attr);
        if (fd < 0 && errno == ENODEV) // It has gone offline.
            continue;
        if (fd < 0)
            return refusal_of_open(errno, set->layout.event_name, &attr, 0);
        struct ring *ring = &set->rings[set->ring_count++];
        *ring = (struct ring){.cpu = cpu, .fd = fd};
        if (ring_map(ring, fd, pages, attr.write_backward))
            continue;
        if ((errno != EPERM && errno != ENOMEM) || pages <= 2)
            return refusal_of_ring(errno);
        close_rings(set);
        pages /= 2;
        i = 0;
    }
    return NULL;
}

struct opening {
    event_set *set;
    const struct event_request *request;
    bool is_again;
};

static int open_namer(event_set *set, pid_t pid, const struct ring *ring, unsigned long flags) {
    struct perf_event_attr attr = set->attr;
    attr.type = PERF_TYPE_SOFTWARE;
    attr.config = PERF_COUNT_SW_DUMMY;
    attr.context_switch = false;
    attr.comm = attr.comm_exec = true;
    int fd = kernel->open(&attr, pid, ring->cpu, -1, flags);
    if (fd < 0)
        return errno;
    g_array_append_val(set->namers, fd);
    return kernel->ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ? errno : 0;
}

// Opens the event for one thread or cgroup on every CPU. Returns 0 or an errno.
static int open_on_cpus(const struct opening *opening, pid_t pid) {
    event_set *set = opening->set;
    const struct event_request *request = opening->request;
    unsigned long flags = PERF_FLAG_FD_CLOEXEC;
    if (set->watched->kind == TARGET_CGROUP)
        flags |= PERF_FLAG_PID_CGROUP;
    for (const struct ring *ring = set->rings; ring < set->rings + set->ring_count; ring++) {
        int group = -1;
        if (request->leader) {
            struct perf_event_attr leader = *request->leader;
            complete_attr(&leader, set->watched);
            group = kernel->open(&leader, pid, ring->cpu, -1, flags);
            if (group < 0)
                return errno;
            g_array_append_val(set->leaders, group);
        }
        int fd;
        while ((fd = kernel->open(&set->attr, pid, ring->cpu, group, flags)) < 0)
            if (set->events->len || !weaken(&set->attr, errno, request->is_load_event))
                return errno;
        g_array_append_val(set->events, fd);
        if (kernel->ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0)
            return errno;
        int errnum = set->with_names ? open_namer(set, pid, ring, flags) : 0;
        if (errnum)
            return errnum;
    }
    return 0;
}

static bool was_named(const struct target *watched, pid_t tid) {
    for (size_t i = 0; i < watched->pids->len; i++)
        if (g_array_index(watched->pids, pid_t, i) == tid)
            return true;
    return false;
}

// Opens the event on the target's threads that are not in `seen`, and adds them to it. Without
// `do_open`, only tells whether there are any.
static fdotap_error *visit_new_threads(const struct opening *opening, GHashTable *seen,
                                       bool do_open, bool *ret_found) {
    g_autoptr(GArray) pids = target_processes(opening->set->watched);
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(pid_t));
    for (size_t i = 0; i < pids->len; i++)
        procfs_add_threads(g_array_index(pids, pid_t, i), tids);
    *ret_found = false;
    for (size_t i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        if (!g_hash_table_add(seen, GINT_TO_POINTER(tid)))
            continue;
        *ret_found = true;
        int errnum = do_open ? open_on_cpus(opening, tid) : 0;
        // A descendant may be another user's, or have exited meanwhile.
        bool is_foreign =
            errnum == EACCES && (opening->is_again || !was_named(opening->set->watched, tid));
        if (errnum && errnum != ESRCH && !is_foreign)
            return refusal_of_open(errnum, opening->request->name, &opening->set->attr, tid);
    }
    return NULL;
}

// A thread born while we attach may or may not have inherited the event, and opening it anyway
// could count it twice. So we start again, and only in the end prefer twice to never.
static fdotap_error *attach(const struct opening *opening) {
    for (int attempt = 1;; attempt++) {
        g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
        bool found;
        TRY(visit_new_threads(opening, seen, true, &found));
        TRY(visit_new_threads(opening, seen, attempt == ATTACH_ATTEMPTS, &found));
        if (!found || attempt == ATTACH_ATTEMPTS)
            break;
        event_set_detach(opening->set);
    }
    if (!opening->set->events->len && !opening->is_again)
        return error_new(FDOTAP_ERR_NOT_FOUND, "the processes to record have exited");
    return NULL;
}

fdotap_error *event_set_attach(event_set *set) {
    struct event_request request = {.name = set->layout.event_name};
    return attach(&(struct opening){set, &request, .is_again = true});
}

static fdotap_error *open_events(const struct opening *opening) {
    const struct target *watched = opening->set->watched;
    if (watched->pids->len && !watched->is_waiting)
        return attach(opening);
    pid_t pid = watched->is_waiting ? g_array_index(watched->pids, pid_t, 0) : -1;
    int errnum = open_on_cpus(opening, watched->kind == TARGET_CGROUP ? watched->cgroup_fd : pid);
    return errnum ? refusal_of_open(errnum, opening->request->name, &opening->set->attr, pid)
                  : NULL;
}

fdotap_error *event_set_open(const struct event_request *request, const struct target *watched,
                             event_set **ret) {
    g_autoptr(GArray) online = kernel_online_cpus();
    const GArray *cpus = request->cpus ?: online;
    g_autoptr(event_set) set = g_new(event_set, 1);
    *set = (event_set){
        .attr = sampling_attr(request, watched),
        .layout.event_name = request->name,
        .watched = watched,
        .with_names = request->with_names,
        .rings = g_new0(struct ring, cpus->len),
        .events = g_array_new(false, false, sizeof(int)),
        .leaders = g_array_new(false, false, sizeof(int)),
        .namers = g_array_new(false, false, sizeof(int)),
        .access_weight = request->access_weight,
        .own_pid = watched->pids->len ? 0 : getpid(),
    };
    TRY(open_rings(set, cpus, request->ring_size));
    TRY(open_events(&(struct opening){set, request}));
    set->layout = record_layout_of(&set->attr, request->name);
    set->layout.is_load_event = request->is_load_event;
    *ret = g_steal_pointer(&set);
    return NULL;
}

void event_set_free(event_set *set) {
    if (!set)
        return;
    event_set_detach(set);
    close_rings(set);
    g_array_unref(set->events);
    g_array_unref(set->leaders);
    g_array_unref(set->namers);
    g_free(set->rings);
    g_free(set);
}

void event_set_descriptors(const event_set *set, GArray *descriptors) {
    for (size_t i = 0; i < set->ring_count; i++)
        g_array_append_val(descriptors, set->rings[i].fd);
}

void event_set_enable(const event_set *set, bool is_enabled) {
    const GArray *switches = set->leaders->len ? set->leaders : set->events;
    for (size_t i = 0; i < switches->len; i++)
        kernel->ioctl(g_array_index(switches, int, i),
                      is_enabled ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

struct visible_sink {
    struct event_sink sink, *next;
    const event_set *set;
};

// The kernel writes 0 for a thread outside our PID namespace, and -1 for one already reaped.
static void take_visible(struct event_sink *sink, const struct event *event) {
    const struct visible_sink *visible = (const struct visible_sink *)sink;
    if (event->kind != EVENT_COUNTER &&
        (!event->pid || event->pid == UINT32_MAX || event->pid == visible->set->own_pid))
        return;
    if (event->kind == EVENT_SAMPLE && visible->set->access_weight) {
        struct event weighted = *event;
        weighted.sample.access_weight = visible->set->access_weight;
        emit(visible->next, &weighted);
    } else {
        emit(visible->next, event);
    }
}

void event_set_drain(event_set *set, struct event_sink *sink) {
    struct visible_sink visible = {{take_visible}, sink, set};
    for (size_t i = 0; i < set->ring_count; i++) {
        for (const struct perf_event_header *record; (record = ring_next(&set->rings[i]));) {
            const uint64_t *words = (const uint64_t *)record; // LOST: the header, an id, a count.
            if (record->type == PERF_RECORD_LOST && record->size >= 3 * sizeof *words)
                set->lost_reported += words[2];
            perf_record_decode(&set->layout, record, record->size, &visible.sink);
        }
    }
}

void event_set_finish(event_set *set, struct event_sink *sink) {
    event_set_enable(set, false);
    event_set_drain(set, sink);
    uint64_t lost = 0;
    for (size_t i = 0; set->attr.read_format && i < set->events->len; i++) {
        struct {
            uint64_t count, lost;
        } values;
        if (kernel->read(g_array_index(set->events, int, i), &values, sizeof values) ==
            sizeof values)
            lost += values.lost;
    }
    if (lost > set->lost_reported) {
        emit_counter(sink, COUNTER_LOST, lost - set->lost_reported);
        set->lost_reported = lost;
    }
}
