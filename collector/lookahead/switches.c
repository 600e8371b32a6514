#include "collector/lookahead/switches.h"

#define RING_SIZE (256 << 10)

// A sample has these fields alone, and every other record ends in them.
struct stamp {
    uint32_t pid, tid;
    uint64_t time;
};

struct record {
    struct perf_event_header header;
    struct stamp stamp;
};

fdotap_error *switches_open(const struct target *watched, uint64_t period, bool with_names,
                            event_set **ret) {
    bool is_cpu_wide = watched->kind == TARGET_MACHINE || watched->kind == TARGET_CGROUP;
    struct event_request request = {
        .name = is_cpu_wide ? "cpu-clock" : "task-clock",
        .attr =
            {
                .type = PERF_TYPE_SOFTWARE,
                .config = is_cpu_wide ? PERF_COUNT_SW_CPU_CLOCK : PERF_COUNT_SW_TASK_CLOCK,
                .sample_period = period,
                .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
                .exclude_kernel = 1,
                .exclude_hv = 1,
                .context_switch = 1,
                .write_backward = 1,
                .wakeup_events = 1,
            },
        .with_names = with_names,
        .ring_size = RING_SIZE,
    };
    return event_set_open(&request, watched, ret);
}

// The head counts down from zero. The oldest records may be overwritten while we read.
static uint64_t readable_bytes(const struct ring *ring, uint64_t head) {
    return MIN(-head, ring->size / 4 * 3);
}

// Records are made of whole words, so no word wraps around.
static void copy_words(const struct ring *ring, uint64_t position, void *to, size_t size) {
    for (size_t i = 0; i < size; i += sizeof(uint64_t))
        memcpy((char *)to + i, ring->data + ((position + i) & (ring->size - 1)), sizeof(uint64_t));
}

static bool read_record(const struct ring *ring, uint64_t position, struct record *ret) {
    copy_words(ring, position, &ret->header, sizeof ret->header);
    if (ret->header.size < sizeof *ret || ret->header.size % sizeof(uint64_t))
        return false;
    copy_words(ring, position + ret->header.size - sizeof ret->stamp, &ret->stamp,
               sizeof ret->stamp);
    return true;
}

static bool is_switch(const struct record *record) {
    return record->header.type == PERF_RECORD_SWITCH ||
           record->header.type == PERF_RECORD_SWITCH_CPU_WIDE;
}

static bool is_switch_in(const struct record *record) {
    return is_switch(record) && !(record->header.misc & PERF_RECORD_MISC_SWITCH_OUT);
}

static bool is_preemption(const struct record *record) {
    return is_switch(record) && record->header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT;
}

static void report_name(struct switch_reader *reader, uint64_t position,
                        const struct record *record) {
    struct {
        struct perf_event_header header;
        uint32_t pid, tid;
        char text[16];
    } name;
    copy_words(reader->ring, position, &name, sizeof name);
    name.text[sizeof name.text - 1] = '\0';
    emit(reader->names, &(struct event){
                            .kind = EVENT_NAME,
                            .pid = name.pid,
                            .tid = name.tid,
                            .time = record->stamp.time,
                            .name = {name.text, name.header.misc & PERF_RECORD_MISC_COMM_EXEC},
                        });
}

// A stretch on the CPU, as far back as its records have been read.
struct stretch {
    struct stamp last;
    uint64_t start;
    bool was_preempted;
};

static void end_stretch(struct switch_reader *reader, struct stretch *stretch) {
    if (stretch->start < stretch->last.time)
        reader->ran(reader, (pid_t)stretch->last.pid, (pid_t)stretch->last.tid,
                    stretch->last.time - stretch->start, stretch->last.time);
    *stretch = (struct stretch){0};
}

enum ring_ending switches_read(struct switch_reader *reader, struct preemption *ret) {
    const struct ring *ring = reader->ring;
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    uint64_t unread = MIN(reader->position - head, readable_bytes(ring, head));
    enum ring_ending ending = ENDS_WITHOUT_SAMPLE;
    struct stretch stretch = {0};
    bool has_any_left = false; // A thread left the CPU after the stretch that is being read.

    struct record record;
    for (uint64_t offset = 0; offset < unread && read_record(ring, head + offset, &record);
         offset += record.header.size) {
        if (record.header.type == PERF_RECORD_COMM && reader->names)
            report_name(reader, head + offset, &record);
        if (record.header.type != PERF_RECORD_SAMPLE && !is_switch(&record))
            continue;

        if (!stretch.start || record.stamp.tid != stretch.last.tid) {
            has_any_left |= stretch.start != 0;
            end_stretch(reader, &stretch);
            stretch = (struct stretch){record.stamp, .was_preempted = is_preemption(&record)};
        }
        stretch.start = record.stamp.time;

        if (record.header.type == PERF_RECORD_SAMPLE && ending == ENDS_WITHOUT_SAMPLE) {
            ending =
                stretch.was_preempted && !has_any_left ? ENDS_IN_PREEMPTION : ENDS_AFTER_SAMPLE;
            *ret = (struct preemption){(pid_t)record.stamp.pid, (pid_t)record.stamp.tid,
                                       record.stamp.time, stretch.last.time};
        } else if (is_switch_in(&record)) {
            // On a CPU-wide ring the newest record is our own arrival, which ends no stretch.
            has_any_left |= stretch.start < stretch.last.time;
            end_stretch(reader, &stretch);
        }
    }
    end_stretch(reader, &stretch);
    reader->position = head;
    return ending;
}

static uint64_t last_in(const struct ring *ring, pid_t tid, uint64_t since) {
    uint64_t head = __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE);
    uint64_t readable = readable_bytes(ring, head), offset = 0;
    for (struct record record; offset < readable; offset += record.header.size) {
        if (!read_record(ring, head + offset, &record))
            return UINT64_MAX;
        if (record.stamp.time < since)
            return 0;
        if (is_switch_in(&record) && record.stamp.tid == (uint32_t)tid)
            return record.stamp.time;
    }
    return offset == -head ? 0 : UINT64_MAX;
}

uint64_t switches_last_in(const event_set *rings, pid_t tid, uint64_t since) {
    uint64_t latest = 0;
    for (size_t i = 0; i < rings->ring_count; i++) {
        uint64_t time = last_in(&rings->rings[i], tid, since);
        latest = MAX(latest, time);
    }
    return latest;
}
