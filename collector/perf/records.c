#include "collector/perf/records.h"

#include "collector/perf/features.h"
#include "core/cursor.h"
#include "core/kernel_image.h"

#include <sys/mman.h>

#define TRAILER_FIELDS                                                                             \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

#define LAST_WORD_FIELDS                                                                           \
    (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE |                     \
     PERF_SAMPLE_CODE_PAGE_SIZE)

struct record_layout record_layout_of(const struct perf_event_attr *attr, const char *event_name) {
    return (struct record_layout){
        .sample_type = attr->sample_type,
        .read_format = attr->read_format,
        .branch_sample_type = attr->branch_sample_type,
        .regs_user = attr->sample_regs_user,
        .regs_intr = attr->sample_regs_intr,
        .period = attr->freq ? 0 : attr->sample_period,
        .sample_id_all = attr->sample_id_all,
        .event_name = event_name,
    };
}

static size_t words_of(uint64_t bits) {
    return __builtin_popcountll(bits);
}

static uint64_t word_if(struct cursor *c, bool is_present) {
    return is_present ? cursor_le64(c) : 0;
}

uint64_t perf_record_id(const struct record_layout *layout, const void *record, size_t size) {
    struct cursor c = cursor_over(record, size);
    uint64_t type = layout->sample_type;
    bool is_sample = cursor_le32(&c) == PERF_RECORD_SAMPLE;
    if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) ||
        !(is_sample || layout->sample_id_all))
        return 0;
    uint64_t between = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    if (is_sample)
        between = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    size_t distance = 8 * (1 + (type & PERF_SAMPLE_IDENTIFIER ? 0 : words_of(type & between)));
    cursor_seek(&c, is_sample ? distance : size - distance);
    return cursor_le64(&c);
}

static void skip_read_values(struct cursor *c, uint64_t format) {
    size_t times =
        words_of(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    uint64_t count = format & PERF_FORMAT_GROUP ? cursor_le64(c) : 1;
    cursor_array(c, times, 8);
    cursor_array(c, count, 8 * (1 + words_of(format & (PERF_FORMAT_ID | READ_FORMAT_LOST))));
}

// The kernel's frames come first, and a marker starts each part. The user's part starts with an
// instruction, which is no return address.
static struct call_chain read_call_chain(struct cursor *c) {
    uint64_t length = cursor_le64(c);
    const struct chain_entry *entries = cursor_array(c, length, sizeof *entries);
    if (!entries || !length)
        return (struct call_chain){0};
    size_t start = 0;
    if (entries->address >= PERF_CONTEXT_MAX) {
        while (start < length && entries[start].address != PERF_CONTEXT_USER)
            start++;
        start++;
    }
    start = MIN(start + 1, length);
    return (struct call_chain){entries + start, length - start};
}

// The thread's registers and the top of its stack. The cursors are empty where a sample has none.
struct user_state {
    struct cursor registers, stack;
};

static struct user_state read_user_state(struct cursor *c, const struct record_layout *layout) {
    uint64_t abi = word_if(c, layout->sample_type & PERF_SAMPLE_REGS_USER);
    struct cursor registers = cursor_slice(c, abi ? 8 * words_of(layout->regs_user) : 0);
    uint64_t size = word_if(c, layout->sample_type & PERF_SAMPLE_STACK_USER);
    struct cursor stack = cursor_slice(c, size);
    uint64_t filled = word_if(c, size);
    stack.size = abi == PERF_SAMPLE_REGS_ABI_64 && !c->failed ? MIN(stack.size, filled) / 8 * 8 : 0;
    return (struct user_state){registers, stack};
}

// NULL if there is nothing to unwind.
static struct stack_copy *copy_stack(struct user_state state, uint64_t register_mask) {
    static const int numbers[] = UNWIND_PERF_REGISTERS;
    if (!state.stack.size || (register_mask & UNWIND_PERF_MASK) != UNWIND_PERF_MASK)
        return NULL;
    struct stack_copy *copy = g_malloc(sizeof *copy + state.stack.size);
    *copy = (struct stack_copy){.size = state.stack.size};
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++) {
        uint64_t value = word_if(&state.registers, register_mask >> i & 1);
        if (register_mask >> i & 1 && numbers[i] >= 0)
            frame_registers_set(&copy->registers, numbers[i], value);
    }
    copy->address = copy->registers.values[UNWIND_STACK_POINTER];
    memcpy(copy->bytes, state.stack.data, copy->size);
    return copy;
}

static void read_access(struct cursor *c, const struct record_layout *layout,
                        struct data_access *access) {
    uint64_t type = layout->sample_type;
    access->latency = (uint32_t)word_if(c, type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT));
    access->is_store = word_if(c, type & PERF_SAMPLE_DATA_SRC) & PERF_MEM_OP_STORE;
}

static bool fills_the_sample(struct cursor c, const struct record_layout *layout) {
    uint64_t type = layout->sample_type;
    read_user_state(&c, layout);
    read_access(&c, layout, &(struct data_access){0});
    word_if(&c, type & PERF_SAMPLE_TRANSACTION);
    if (word_if(&c, type & PERF_SAMPLE_REGS_INTR))
        cursor_array(&c, words_of(layout->regs_intr), 8);
    cursor_array(&c, words_of(type & LAST_WORD_FIELDS), 8);
    cursor_bytes(&c, word_if(&c, type & PERF_SAMPLE_AUX));
    return !c.failed && c.pos == c.size;
}

// The kernel writes the hardware's index before an empty stack, but not where the driver gave it
// no stack at all. Both have a length of 0, so only the size of the sample tells them apart.
static void read_branch_stack(struct cursor *c, const struct record_layout *layout,
                              struct sample_event *sample) {
    uint64_t branch_type = layout->branch_sample_type;
    sample->branch_count = cursor_le64(c);
    if (branch_type & PERF_SAMPLE_BRANCH_HW_INDEX)
        word_if(c, sample->branch_count || !fills_the_sample(*c, layout));
    sample->branches = cursor_array(c, sample->branch_count, sizeof *sample->branches);
    if (branch_type & BRANCH_SAMPLE_COUNTERS)
        cursor_array(c, sample->branch_count, 8);
}

bool perf_sample_has_branch(const struct sample_event *sample) {
    for (size_t i = 0; i < sample->branch_count; i++)
        if (sample->branches[i].from || sample->branches[i].to)
            return true;
    return false;
}

static bool is_in_kernel(uint16_t misc) {
    unsigned level = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return level != PERF_RECORD_MISC_USER && level != PERF_RECORD_MISC_CPUMODE_UNKNOWN;
}

static bool decode_sample(const struct record_layout *layout, struct cursor *c, uint16_t misc,
                          struct event_sink *sink) {
    uint64_t type = layout->sample_type;
    struct event event = {.kind = EVENT_SAMPLE};
    struct sample_event *sample = &event.sample;
    sample->event_name = layout->event_name;
    sample->in_kernel = is_in_kernel(misc);
    if (!layout->is_load_event)
        sample->mode = type & PERF_SAMPLE_BRANCH_STACK ? RECORDED_HARDWARE : RECORDED_TIMER;
    word_if(c, type & PERF_SAMPLE_IDENTIFIER);
    sample->ip = word_if(c, type & PERF_SAMPLE_IP);
    uint64_t task = word_if(c, type & PERF_SAMPLE_TID);
    event.pid = (uint32_t)task;
    event.tid = task >> 32;
    event.time = word_if(c, type & PERF_SAMPLE_TIME);
    struct data_access access = {sample->ip, word_if(c, type & PERF_SAMPLE_ADDR)};
    cursor_array(c, words_of(type & (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)), 8);
    sample->period = word_if(c, type & PERF_SAMPLE_PERIOD) ?: layout->period;
    if (type & PERF_SAMPLE_READ)
        skip_read_values(c, layout->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        sample->chain = read_call_chain(c);
    if (type & PERF_SAMPLE_RAW)
        cursor_bytes(c, cursor_le32(c));
    if (type & PERF_SAMPLE_BRANCH_STACK)
        read_branch_stack(c, layout, sample);
    g_autofree struct stack_copy *copy = copy_stack(read_user_state(c, layout), layout->regs_user);
    sample->stack_copies = copy;
    sample->stack_copy_bytes = copy ? sizeof *copy + copy->size : 0;
    if (access.address) {
        read_access(c, layout, &access);
        sample->accesses = &access;
        sample->access_count = 1;
    }
    if (!c->failed)
        emit(sink, &event);
    return !c->failed;
}

static void read_mapping(struct cursor *c, uint32_t type, uint16_t misc, struct event *event) {
    struct mapping_event *mapping = &event->mapping;
    event->kind = EVENT_MAPPING;
    event->pid = cursor_le32(c);
    event->tid = cursor_le32(c);
    mapping->start = cursor_le64(c);
    mapping->size = cursor_le64(c);
    mapping->offset = cursor_le64(c);
    mapping->is_code = !(misc & PERF_RECORD_MISC_MMAP_DATA);
    if (type == PERF_RECORD_MMAP2) {
        struct cursor file = cursor_slice(c, 24);
        if (misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
            size_t size = cursor_le32(&file) & 0xff;
            const void *bytes = cursor_bytes(&file, size);
            if (bytes && size)
                mapping->build_id = binary_id_make(BINARY_ID_BUILD, bytes, size);
        } else {
            mapping->device_major = cursor_le32(&file);
            mapping->device_minor = cursor_le32(&file);
            mapping->inode = cursor_le64(&file);
        }
        uint32_t protection = cursor_le32(c);
        mapping->is_code &= !protection || (protection & PROT_EXEC); // Old perf leaves it 0.
        cursor_le32(c);
    }
    mapping->path = cursor_string(c);
}

static void read_task(struct cursor *c, struct event *event) {
    event->pid = cursor_le32(c);
    event->fork.parent_pid = cursor_le32(c);
    event->tid = cursor_le32(c);
    event->fork.parent_tid = cursor_le32(c);
}

static uint64_t trailer_time(const struct record_layout *layout, struct cursor c) {
    uint64_t fields = layout->sample_type & TRAILER_FIELDS;
    if (!layout->sample_id_all || !(fields & PERF_SAMPLE_TIME) ||
        c.size < c.pos + 8 * words_of(fields))
        return 0;
    cursor_seek(&c, c.size - 8 * words_of(fields & ~PERF_SAMPLE_TID));
    return cursor_le64(&c);
}

static void set_counter(struct event *event, const char *name, uint64_t value) {
    *event = (struct event){.kind = EVENT_COUNTER, .counter = {name, value}};
}

bool perf_record_decode(const struct record_layout *layout, const void *record, size_t size,
                        struct event_sink *sink) {
    struct cursor c = cursor_over(record, size);
    uint32_t type = cursor_le32(&c);
    uint16_t misc = cursor_le16(&c);
    cursor_le16(&c);
    if (type == PERF_RECORD_SAMPLE)
        return decode_sample(layout, &c, misc, sink);
    struct event event;
    memset(&event, 0, sizeof event); // An initializer clears only the union's first member.
    switch (type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        read_mapping(&c, type, misc, &event);
        if (!c.failed && g_str_has_prefix(event.mapping.path, KERNEL_PATH))
            event.pid = KERNEL_PID;
        else if (event.pid == KERNEL_PID || is_in_kernel(misc)) // A module, or a guest.
            return !c.failed;
        break;
    case PERF_RECORD_COMM:
        event.kind = EVENT_NAME;
        event.pid = cursor_le32(&c);
        event.tid = cursor_le32(&c);
        event.name.text = cursor_string(&c);
        event.name.is_exec = misc & PERF_RECORD_MISC_COMM_EXEC;
        break;
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        event.kind = type == PERF_RECORD_FORK ? EVENT_FORK : EVENT_EXIT;
        read_task(&c, &event);
        event.fork.is_existing = misc & PERF_RECORD_MISC_FORK_EXEC;
        break;
    case PERF_RECORD_LOST:
    case PERF_RECORD_LOST_SAMPLES:
        word_if(&c, type == PERF_RECORD_LOST);
        set_counter(&event, COUNTER_LOST, cursor_le64(&c));
        break;
    case PERF_RECORD_THROTTLE:
        set_counter(&event, COUNTER_THROTTLES, 1);
        break;
    default:
        return !c.failed;
    }
    if (c.failed)
        return false;
    if (event.kind != EVENT_COUNTER)
        event.time = trailer_time(layout, c);
    emit(sink, &event);
    return true;
}
