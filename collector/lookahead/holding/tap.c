#include "collector/lookahead/holding/tap.h"

#include "core/cursor.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <time.h>
#include <unistd.h>

// Each time that the log fills half of it, the kernel wakes us for nothing.
enum { RING_BYTES = 16 << 10 };

// The only length that the kernel takes for a breakpoint on code.
#ifdef __aarch64__
enum { BREAKPOINT_LENGTH = HW_BREAKPOINT_LEN_4 };
#else
enum { BREAKPOINT_LENGTH = sizeof(long) };
#endif

static struct perf_event_attr sampler(uint32_t type, uint64_t period) {
    return (struct perf_event_attr){
        .type = type,
        .size = sizeof(struct perf_event_attr),
        .config = type == PERF_TYPE_SOFTWARE ? PERF_COUNT_SW_TASK_CLOCK : 0,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
        .disabled = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .wakeup_events = 1,
    };
}

// The kernel has many errors for a thread that exits while we set up its events.
static int cause_of(int errnum) {
    if (errnum == EACCES || errnum == EPERM)
        return EACCES;
    return errnum == EMFILE || errnum == ENFILE || errnum == ENOMEM ? ENOMEM : ESRCH;
}

static int allow_samples(int fd, unsigned count) {
    return kernel->ioctl(fd, PERF_EVENT_IOC_REFRESH, count) < 0 ? cause_of(errno) : 0;
}

int tap_open(struct tap *tap, pid_t tid, uint64_t lease) {
    struct perf_event_attr attr = sampler(PERF_TYPE_SOFTWARE, lease);
    attr.context_switch = attr.comm = attr.comm_exec = attr.sample_id_all = true;
    int fd = kernel->open(&attr, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd < 0)
        return cause_of(errno);
    *tap = (struct tap){.tid = tid, .ring.fd = fd, .trigger_fd = -1, .fork_fd = -1, .cpu = -1};
    size_t pages = MAX(RING_BYTES / getpagesize(), 1);
    int errnum = ring_map(&tap->ring, fd, pages) ? allow_samples(fd, 1)
                                                 : cause_of(errno == EPERM ? ENOMEM : errno);
    if (errnum)
        tap_close(tap);
    return errnum;
}

static void remove_trigger(struct tap *tap) {
    if (tap->trigger_fd >= 0)
        kernel->close(tap->trigger_fd);
    if (tap->fork_fd >= 0)
        kernel->close(tap->fork_fd);
    tap->trigger_fd = tap->fork_fd = -1;
    tap->samples_left = 0;
}

static struct perf_event_attr trigger(uint32_t type, uint64_t period) {
    struct perf_event_attr attr = sampler(type, period);
    attr.sample_type |= PERF_SAMPLE_READ | PERF_SAMPLE_REGS_USER;
    attr.sample_regs_user = registers_mask();
    return attr;
}

static int open_trigger(struct tap *tap, struct perf_event_attr attr, unsigned samples,
                        int *ret_fd) {
    *ret_fd =
        kernel->open(&attr, tap->tid, -1, tap->ring.fd, PERF_FLAG_FD_CLOEXEC | PERF_FLAG_FD_OUTPUT);
    if (*ret_fd >= 0)
        return allow_samples(*ret_fd, samples);
    return attr.type == PERF_TYPE_BREAKPOINT && errno != ESRCH ? ENOSPC : cause_of(errno);
}

static int set_trigger(struct tap *tap, struct perf_event_attr attr, unsigned samples) {
    remove_trigger(tap);
    return open_trigger(tap, attr, samples, &tap->trigger_fd);
}

int tap_set_timer(struct tap *tap, uint64_t delay) {
    return set_trigger(tap, trigger(PERF_TYPE_SOFTWARE, delay), 1);
}

// Moving a breakpoint costs a quarter of making one. But one that has used up its samples would
// trap for ever and give no more, so it always has one to spare, and the thread must not run
// meanwhile.
static bool move_breakpoint(struct tap *tap, struct perf_event_attr *attr) {
    if (!tap->is_preempted || tap->samples_left != 1 || tap_has_run(tap))
        return false;
    tap->samples_left++;
    return kernel->ioctl(tap->trigger_fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, (uintptr_t)attr) == 0 &&
           allow_samples(tap->trigger_fd, 1) == 0 && !tap_has_run(tap);
}

static struct perf_event_attr breakpoint(uint64_t address, unsigned passes) {
    struct perf_event_attr attr = trigger(PERF_TYPE_BREAKPOINT, passes + 1);
    attr.bp_type = HW_BREAKPOINT_X;
    attr.bp_addr = address;
    attr.bp_len = BREAKPOINT_LENGTH;
    return attr;
}

int tap_set_breakpoint(struct tap *tap, struct meeting meeting) {
    struct perf_event_attr attr = breakpoint(meeting.address, meeting.passes);
    if (meeting.fork_address) {
        struct perf_event_attr other = breakpoint(meeting.fork_address, meeting.fork_passes);
        return set_trigger(tap, attr, 1) ?: open_trigger(tap, other, 1, &tap->fork_fd);
    }
    // A thread that is on its way would take the spare sample before we could answer the first.
    if (meeting.passes || !tap->is_preempted)
        return set_trigger(tap, attr, 1);
    if (move_breakpoint(tap, &attr))
        return 0;
    int errnum = set_trigger(tap, attr, 2);
    tap->samples_left = errnum ? 0 : 2;
    return errnum;
}

void tap_close(struct tap *tap) {
    remove_trigger(tap);
    ring_unmap(&tap->ring);
    kernel->close(tap->ring.fd);
}

static void read_sample(struct cursor *body, struct tap_news *news) {
    uint64_t time = cursor_le64(body);
    int cpu = (int)(uint32_t)cursor_le64(body);
    if (!cursor_left(body)) {
        news->has_expired = true;
        return;
    }
    news->time = time;
    news->cpu = cpu;
    news->count = cursor_le64(body);
    news->registers.abi = cursor_le64(body);
    for (int i = 0; i < __builtin_popcountll(registers_mask()); i++)
        news->registers.values[i] = cursor_le64(body);
    news->samples += !body->failed;
}

void tap_read(struct tap *tap, struct tap_news *ret) {
    *ret = (struct tap_news){0};
    bool follows_sample = false;
    for (const struct perf_event_header *record; (record = ring_next(&tap->ring));) {
        struct cursor body = cursor_over(record + 1, record->size - sizeof *record);
        tap->is_preempted = false;
        if (record->type == PERF_RECORD_SAMPLE) {
            read_sample(&body, ret);
            tap->cpu = ret->samples ? ret->cpu : tap->cpu;
            tap->samples_left -= tap->samples_left > 0;
        } else if (record->type == PERF_RECORD_SWITCH) {
            cursor_le64(&body); // The time.
            tap->cpu = (int)cursor_le32(&body);
            tap->switches++;
            tap->is_preempted =
                follows_sample && record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
        } else if (record->type == PERF_RECORD_COMM) {
            ret->has_executed |= (record->misc & PERF_RECORD_MISC_COMM_EXEC) != 0;
        } else if (record->type == PERF_RECORD_LOST) { // We have been away for long.
            ret->has_expired = true;
        }
        follows_sample = record->type == PERF_RECORD_SAMPLE;
    }
}

bool tap_has_run(const struct tap *tap) {
    __atomic_thread_fence(__ATOMIC_ACQUIRE); // After the caller's reads of the thread's memory.
    return ring_has_more(&tap->ring);
}

uint64_t tap_timer_count(const struct tap *tap) {
    uint64_t count = 0;
    kernel->read(tap->trigger_fd, &count, sizeof count);
    return count;
}
