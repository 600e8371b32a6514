#include "tests/support/scripted_kernel.h"

#include "collector/import/perf_data/stream.h"
#include "collector/system/pmu.h"
#include "core/bytes.h"
#include "core/numbers.h"
#include "tests/support/test.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEVICES "/sys/bus/event_source/devices"
#define INTEL_FILES                                                                                \
    "format/event", "config:0-7", "format/umask", "config:8-15", "format/inv", "config:23",        \
        "format/ldlat", "config1:0-15", "events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"

const char *const intel_files[] = {INTEL_FILES, NULL};
const char *const intel_aux_files[] = {INTEL_FILES, "events/mem-loads-aux", "event=0x03,umask=0x82",
                                       NULL};

enum { BRANCH_DEPTH = 4, AUX_EVENT = 0x8203, IBS_SWFILT = 1 };

struct queued_record {
    uint64_t sample_type, time;
    bool has_trailer;
    GBytes *bytes;
};

static struct {
    const struct machine *machine;
    GHashTable *files;
    GPtrArray *events;
    GArray *records;
    size_t played, wraps, locked_pages;
    int cpu_count;
    uint64_t offline_cpus;
    uint32_t pid;
} script;

// A test may play records from a thread of its own.
static GRecMutex lock;
#define LOCK_SCRIPT()                                                                              \
    g_autoptr(GRecMutexLocker) locker G_GNUC_UNUSED = g_rec_mutex_locker_new(&lock)

static bool is_online(int cpu) {
    return cpu >= 64 || !(script.offline_cpus >> cpu & 1);
}

struct opened_event *scripted_event(int fd) {
    LOCK_SCRIPT();
    for (size_t i = 0; i < script.events->len; i++)
        if (((struct opened_event *)script.events->pdata[i])->fd == fd)
            return script.events->pdata[i];
    return NULL;
}

struct opened_event *scripted_sampler(int cpu, bool of_loads) {
    LOCK_SCRIPT();
    for (size_t i = 0; i < script.events->len; i++) {
        struct opened_event *event = script.events->pdata[i];
        if (event->cpu == cpu && !event->is_dropped && event->attr.sample_type & PERF_SAMPLE_IP &&
            of_loads == !!(event->attr.sample_type & PERF_SAMPLE_DATA_SRC))
            return event;
    }
    return NULL;
}

struct opened_event *scripted_tracker(int cpu) {
    LOCK_SCRIPT();
    for (size_t i = 0; i < script.events->len; i++) {
        struct opened_event *event = script.events->pdata[i];
        if (event->cpu == cpu && !event->is_dropped && event->attr.mmap2)
            return event;
    }
    return NULL;
}

static bool has_file(const struct scripted_pmu *unit, const char *name) {
    return unit->files && g_strv_contains(unit->files, name);
}

// A hybrid CPU's units know only their online CPUs.
static bool is_on_cpu(const struct scripted_pmu *unit, int cpu) {
    g_autoptr(GArray) cpus = kernel_parse_list(unit->cpus);
    return !cpus || (is_online(cpu) && pmu_is_on_cpu(&(pmu){.cpus = cpus}, cpu));
}

static const struct scripted_pmu *find_unit(const struct perf_event_attr *attr, int cpu) {
    uint32_t type = attr->type == PERF_TYPE_HARDWARE ? attr->config >> 32 : attr->type;
    for (size_t i = 0; i < G_N_ELEMENTS(script.machine->pmus); i++) {
        const struct scripted_pmu *unit = &script.machine->pmus[i];
        if (unit->name && (type ? unit->type == type : i == 0))
            return cpu < 0 || is_on_cpu(unit, cpu) ? unit : NULL;
    }
    return NULL;
}

static int refusal_of_ibs(const struct scripted_pmu *unit, const struct perf_event_attr *attr) {
    bool filters = has_file(unit, "format/swfilt") && attr->config2 & IBS_SWFILT;
    bool excludes = attr->exclude_kernel || attr->exclude_user || attr->exclude_hv;
    return attr->exclude_guest || (excludes && !filters) || attr->sample_period % 16 ? EINVAL : 0;
}

// AMD's driver hands a precise event to IBS, which has only cycles and operations to offer.
static int refusal_of_precise_amd_event(const struct perf_event_attr *attr) {
    bool is_for_ibs = attr->type == PERF_TYPE_HARDWARE
                          ? attr->config == PERF_COUNT_HW_CPU_CYCLES
                          : attr->config == 0x76 || attr->config == 0xc1;
    if (attr->precise_ip > 2)
        return EOPNOTSUPP;
    return is_for_ibs ? EINVAL : ENOENT; // IBS refuses to leave out the kernel.
}

static int refusal_of_unit(const struct perf_event_attr *attr, int cpu, int group) {
    const struct machine *machine = script.machine;
    const struct scripted_pmu *unit = find_unit(attr, cpu);
    if (!unit)
        return ENOENT;
    if (g_str_equal(unit->name, "ibs_op"))
        return refusal_of_ibs(unit, attr);
    if (attr->precise_ip && g_strcmp0(machine->vendor, "AuthenticAMD") == 0)
        return refusal_of_precise_amd_event(attr);
    bool wants_branches = attr->sample_type & PERF_SAMPLE_BRANCH_STACK;
    if (attr->precise_ip > (machine->real_precision ?: unit->max_precise) ||
        (wants_branches && !unit->branches))
        return EOPNOTSUPP;
    if (wants_branches && machine->flags && strstr(machine->flags, "brs") &&
        (attr->config != 0xc4 || attr->freq))
        return EINVAL;
    if (attr->sample_type & PERF_SAMPLE_DATA_SRC && has_file(unit, "events/mem-loads-aux") &&
        (group < 0 || scripted_event(group)->attr.config != AUX_EVENT))
        return ENODATA;
    return 0;
}

static int refusal(const struct perf_event_attr *attr, pid_t pid, int cpu, int group) {
    const struct machine *machine = script.machine;
    if (machine->errnum)
        return machine->errnum;
    if (machine->is_old &&
        (attr->read_format >> 4 || attr->sample_type & PERF_SAMPLE_WEIGHT_STRUCT))
        return EINVAL;
    if (machine->is_unprivileged && machine->paranoid > (pid == -1              ? 0
                                                         : attr->exclude_kernel ? 2
                                                                                : 1))
        return EACCES;
    if (pid == -1 && !is_online(cpu))
        return ENODEV;
    if (group >= 0 && scripted_event(group)->attr.clockid != attr->clockid)
        return EINVAL;
    if (attr->type != PERF_TYPE_SOFTWARE)
        return refusal_of_unit(attr, cpu, group);
    return attr->sample_type & PERF_SAMPLE_BRANCH_STACK ? EOPNOTSUPP : 0;
}

static int scripted_open(struct perf_event_attr *attr, pid_t pid, int cpu, int group,
                         unsigned long flags) {
    LOCK_SCRIPT();
    assert_true(flags & PERF_FLAG_FD_CLOEXEC);
    if ((errno = refusal(attr, pid, cpu, group)))
        return -1;
    struct opened_event event = {
        .attr = *attr,
        .pid = pid,
        .fd = eventfd(0, EFD_CLOEXEC),
        .cpu = cpu,
        .group = group,
        .output = -1,
    };
    g_ptr_array_add(script.events, g_memdup2(&event, sizeof event));
    return event.fd;
}

static int scripted_ioctl(int fd, unsigned long request, unsigned long argument) {
    struct opened_event *event = scripted_event(fd);
    assert_int_equal(request, PERF_EVENT_IOC_SET_OUTPUT);
    const struct opened_event *owner = scripted_event((int)argument);
    assert_true(owner->memory && owner->cpu == event->cpu);
    event->output = owner->fd;
    return 0;
}

static ssize_t scripted_read(int fd, void *buffer, size_t size) {
    struct opened_event *event = scripted_event(fd);
    event->enabled_ns += !event->is_dropped;
    bool wants_time = event->attr.read_format & PERF_FORMAT_TOTAL_TIME_ENABLED;
    const uint64_t values[] = {0, wants_time ? event->enabled_ns : event->lost};
    size_t length = event->attr.read_format ? sizeof values : sizeof values[0];
    memcpy(buffer, values, length);
    return (ssize_t)length;
}

static bool write_to_ring(const struct opened_event *owner, const GString *record) {
    struct perf_event_mmap_page *control = owner->memory;
    uint8_t *data = (uint8_t *)owner->memory + sysconf(_SC_PAGESIZE);
    uint64_t head = control->data_head;
    assert_true(record->len <= owner->size);
    if (head + record->len - __atomic_load_n(&control->data_tail, __ATOMIC_ACQUIRE) > owner->size)
        return false;
    for (size_t i = 0; i < record->len; i++)
        data[(head + i) % owner->size] = record->str[i];
    script.wraps += head % owner->size + record->len > owner->size;
    __atomic_store_n(&control->data_head, head + record->len, __ATOMIC_RELEASE);
    eventfd_write(owner->fd, 1);
    return true;
}

static bool is_filtered(const struct perf_event_attr *attr) {
    if (attr->type == PERF_TYPE_SOFTWARE)
        return false;
    return script.machine->hypervisor == FILTERS_ALL_EVENTS ||
           (script.machine->hypervisor == FILTERS_RAW_EVENTS && attr->type != PERF_TYPE_HARDWARE);
}

// A word of 0 is an empty call chain, no registers, or no stack.
static void put_empty_fields(GString *out, uint64_t fields) {
    for (int i = 0; i < __builtin_popcountll(fields); i++)
        put_le64(out, 0);
}

#define USER_FIELDS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

static void take_sample(const struct opened_event *event, const struct opened_event *owner) {
    if (is_filtered(&event->attr))
        return;
    g_autoptr(GString) record = g_string_new(NULL);
    put_le64(record, PERF_RECORD_SAMPLE | (uint64_t)PERF_RECORD_MISC_USER << 32);
    uint64_t type = event->attr.sample_type;
    uint64_t words = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD;
    for (int i = 0; i < __builtin_popcountll(type & words); i++)
        put_le64(record, 1234);
    put_empty_fields(record, type & PERF_SAMPLE_CALLCHAIN);
    if (type & PERF_SAMPLE_BRANCH_STACK) {
        put_le64(record, BRANCH_DEPTH);
        for (int i = 0; i < 3 * BRANCH_DEPTH; i++)
            put_le64(record, script.machine->has_lost_branch_stacks ? 0 : 0x1000);
    }
    put_empty_fields(record, type & USER_FIELDS);
    patch_le(record, offsetof(struct perf_event_header, size), record->len, 2);
    assert_true(write_to_ring(owner, record));
}

void scripted_kernel_sample(int cpu, size_t count) {
    const struct opened_event *event = scripted_sampler(cpu, false);
    for (size_t i = 0; i < count; i++)
        take_sample(event, scripted_event(event->output));
}

static void *scripted_map(int fd, size_t size) {
    size_t page_size = sysconf(_SC_PAGESIZE), limit = script.machine->locked_pages;
    if (limit && script.locked_pages + size / page_size > limit) {
        errno = EPERM;
        return NULL;
    }
    script.locked_pages += size / page_size;
    struct opened_event *event = scripted_event(fd);
    event->size = size - page_size;
    assert_int_equal(event->size & (event->size - 1), 0);
    event->memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    // An event that samples the calling thread, which runs on the first CPU.
    if (event->attr.sample_type & PERF_SAMPLE_IP && event->pid == 0 && find_unit(&event->attr, 0))
        take_sample(event, event);
    return event->memory;
}

static int scripted_close(int fd) {
    LOCK_SCRIPT();
    struct opened_event *event = scripted_event(fd);
    if (event->memory)
        script.locked_pages -= event->size / sysconf(_SC_PAGESIZE) + 1;
    assert_true(g_ptr_array_remove(script.events, event));
    return close(fd);
}

static char *scripted_read_file(const char *path) {
    return g_strdup(g_hash_table_lookup(script.files, path));
}

static GBytes *scripted_read_bytes(const char *path) {
    assert_string_equal(path, "/sys/kernel/notes");
    return script.machine->notes ? g_bytes_ref(script.machine->notes) : NULL;
}

static char **scripted_list_directory(const char *path) {
    assert_string_equal(path, DEVICES);
    g_autoptr(GStrvBuilder) names = g_strv_builder_new();
    g_strv_builder_add(names, "software");
    for (size_t i = 0; i < G_N_ELEMENTS(script.machine->pmus) && script.machine->pmus[i].name; i++)
        g_strv_builder_add(names, script.machine->pmus[i].name);
    return g_strv_builder_end(names);
}

#define ADD_FILE(path, ...) g_hash_table_insert(script.files, (path), g_strdup_printf(__VA_ARGS__))

static char *list_cpus(const struct scripted_pmu *unit) {
    GString *list = g_string_new(NULL);
    for (int cpu = 0; cpu < script.cpu_count; cpu++)
        if (is_online(cpu) && is_on_cpu(unit, cpu))
            g_string_append_printf(list, "%s%d", list->len ? "," : "", cpu);
    return g_string_free(list, false);
}

static void add_unit(const struct scripted_pmu *unit) {
    g_autofree char *folder = g_strconcat(DEVICES "/", unit->name, "/", NULL);
    ADD_FILE(g_strconcat(folder, "type", NULL), "%u\n", unit->type);
    ADD_FILE(g_strconcat(folder, "caps/branches", NULL), "%u\n", unit->branches);
    ADD_FILE(g_strconcat(folder, "caps/max_precise", NULL), "%u\n", unit->max_precise);
    if (unit->cpus)
        g_hash_table_insert(script.files, g_strconcat(folder, "cpus", NULL), list_cpus(unit));
    for (const char *const *file = unit->files; file && *file; file += 2)
        ADD_FILE(g_strconcat(folder, file[0], NULL), "%s\n", file[1]);
}

static void add_cpus_and_units(void) {
    const struct machine *machine = script.machine;
    g_hash_table_insert(script.files, g_strdup("/sys/devices/system/cpu/online"),
                        list_cpus(&(struct scripted_pmu){0}));
    for (size_t i = 0; i < G_N_ELEMENTS(machine->pmus) && machine->pmus[i].name; i++)
        add_unit(&machine->pmus[i]);
}

void scripted_kernel_set_online(int cpu, bool is_online) {
    script.offline_cpus &= ~(UINT64_C(1) << cpu);
    script.offline_cpus |= (uint64_t)!is_online << cpu;
    add_cpus_and_units();
    for (size_t i = 0; !is_online && i < script.events->len; i++) {
        struct opened_event *event = script.events->pdata[i];
        event->is_dropped |= event->pid == -1 && event->cpu == cpu;
    }
}

static void clear_record(void *record) {
    g_bytes_unref(((struct queued_record *)record)->bytes);
}

void scripted_kernel_start(const struct machine *machine) {
    static const struct kernel scripted = {
        .open = scripted_open,
        .ioctl = scripted_ioctl,
        .read = scripted_read,
        .map = scripted_map,
        .close = scripted_close,
        .read_file = scripted_read_file,
        .read_bytes = scripted_read_bytes,
        .list_directory = scripted_list_directory,
    };
    kernel = &scripted;
    script = (typeof(script)){
        .machine = machine,
        .cpu_count = (int)machine->cpu_count ?: 2,
        .offline_cpus = machine->offline_cpus,
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .events = g_ptr_array_new_with_free_func(g_free),
        .records = g_array_new(false, false, sizeof(struct queued_record)),
    };
    g_array_set_clear_func(script.records, clear_record);
    ADD_FILE(g_strdup("/proc/sys/kernel/perf_event_paranoid"), "%d\n", machine->paranoid);
    ADD_FILE(g_strdup("/proc/sys/kernel/perf_event_max_sample_rate"), "25000\n");
    ADD_FILE(g_strdup("/proc/sys/kernel/perf_event_mlock_kb"), "516\n");
    ADD_FILE(g_strdup("/proc/self/status"), "Name:\tx\nSeccomp:\t%d\n", 2 * machine->has_seccomp);
    ADD_FILE(g_strdup("/proc/cpuinfo"),
             "processor\t: 0\nvendor_id\t: %s\ncpu family\t: %u\nmodel\t\t: %u\n"
             "model name\t: 1 CPU\nflags\t\t: fpu %s\n\nprocessor\t: 1\n",
             machine->vendor ?: "", machine->family, machine->model, machine->flags ?: "");
    ADD_FILE(g_strdup("/proc/kallsyms"), "%s", machine->symbols ?: "");
    add_cpus_and_units();
}

void scripted_kernel_end(void) {
    kernel = &system_kernel;
    assert_int_equal(script.events->len, 0);
    g_hash_table_unref(script.files);
    g_ptr_array_unref(script.events);
    g_array_unref(script.records);
}

// The one-word fields that start a sample, and those that end any other record, in their order.
static const uint64_t sample_fields[] = {
    PERF_SAMPLE_IDENTIFIER, PERF_SAMPLE_IP,
    PERF_SAMPLE_TID,        PERF_SAMPLE_TIME,
    PERF_SAMPLE_ADDR,       PERF_SAMPLE_ID,
    PERF_SAMPLE_STREAM_ID,  PERF_SAMPLE_CPU,
    PERF_SAMPLE_PERIOD,     0,
};
static const uint64_t trailer_fields[] = {
    PERF_SAMPLE_TID,
    PERF_SAMPLE_TIME,
    PERF_SAMPLE_ID,
    PERF_SAMPLE_STREAM_ID,
    PERF_SAMPLE_CPU,
    PERF_SAMPLE_IDENTIFIER,
    0,
};

// A record in three parts: what comes before those fields, the fields, and what comes after.
struct split_record {
    const struct perf_event_header *header;
    const uint64_t *order, *words;
    size_t before, after;
    uint64_t values[64]; // By bit number.
};

static struct split_record split(const struct queued_record *record) {
    struct split_record parts = {.header = g_bytes_get_data(record->bytes, NULL)};
    bool is_sample = parts.header->type == PERF_RECORD_SAMPLE;
    uint64_t present = is_sample || record->has_trailer ? record->sample_type : 0;
    parts.order = is_sample ? sample_fields : trailer_fields;
    parts.words = (const uint64_t *)parts.header;
    size_t count = 0;
    for (const uint64_t *field = parts.order; *field; field++)
        count += (present & *field) != 0;
    parts.after = parts.before = is_sample ? 1 : parts.header->size / 8 - count;
    for (const uint64_t *field = parts.order; *field; field++)
        if (present & *field)
            parts.values[__builtin_ctzll(*field)] = parts.words[parts.after++];
    return parts;
}

static enum stream_verdict queue_record(void *context, const struct file_event *event,
                                        const void *bytes, size_t size) {
    const struct perf_event_attr *attr = &event->attr;
    struct queued_record record = {attr->sample_type, 0, attr->sample_id_all,
                                   g_bytes_new(bytes, size)};
    record.time = split(&record).values[__builtin_ctzll(PERF_SAMPLE_TIME)];
    if (!(attr->sample_type & PERF_SAMPLE_TIME))
        record.time = script.records->len + 1;
    g_array_append_val(script.records, record);
    return STREAM_GO_ON;
}

static int compare_times(const void *a, const void *b) {
    return COMPARE(((const struct queued_record *)a)->time,
                   ((const struct queued_record *)b)->time);
}

void scripted_kernel_load(const char *path, uint32_t pid) {
    g_autoptr(input) in = NULL;
    assert_ok(input_open(path, &in));
    struct metadata meta;
    metadata_init(&meta);
    assert_ok(perf_data_stream(in, &meta, &(struct stream_visitor){.record = queue_record}));
    metadata_deinit(&meta);
    g_array_sort(script.records, compare_times);
    script.pid = pid;
}

static GString *rewrite(const struct queued_record *record, uint64_t sample_type) {
    struct split_record parts = split(record);
    parts.values[__builtin_ctzll(PERF_SAMPLE_TIME)] = record->time;
    uint64_t ids = (uint64_t)script.pid << 32 | script.pid;
    if (script.pid)
        parts.values[__builtin_ctzll(PERF_SAMPLE_TID)] = ids;
    GString *out = g_string_new_len((const char *)parts.words, (gssize)parts.before * 8);
    uint32_t type = parts.header->type;
    if (script.pid && (type == PERF_RECORD_MMAP2 || type == PERF_RECORD_COMM))
        patch_le(out, 8, ids, 8);
    for (const uint64_t *field = parts.order; *field; field++)
        if (sample_type & *field)
            put_le64(out, parts.values[__builtin_ctzll(*field)]);
    uint64_t missing = type == PERF_RECORD_SAMPLE ? sample_type & ~record->sample_type : 0;
    put_empty_fields(out, missing & PERF_SAMPLE_CALLCHAIN);
    put_bytes(out, parts.words + parts.after, parts.header->size - parts.after * 8);
    put_empty_fields(out, missing & USER_FIELDS);
    patch_le(out, offsetof(struct perf_event_header, size), out->len, 2);
    return out;
}

bool scripted_kernel_play(void) {
    LOCK_SCRIPT();
    for (; script.played < script.records->len; script.played++) {
        const struct queued_record *record =
            &g_array_index(script.records, struct queued_record, script.played);
        uint32_t type = split(record).header->type;
        // Spread over the CPUs, with equal times on one, so that their order is kept.
        int cpu = __builtin_popcountll(record->time) % script.cpu_count;
        bool is_of_sampler = type == PERF_RECORD_SAMPLE || type == PERF_RECORD_LOST ||
                             type == PERF_RECORD_LOST_SAMPLES || type == PERF_RECORD_THROTTLE;
        const struct opened_event *writer =
            is_of_sampler ? scripted_sampler(cpu, record->sample_type & PERF_SAMPLE_DATA_SRC)
                          : scripted_tracker(cpu);
        g_autoptr(GString) bytes = rewrite(record, writer->attr.sample_type);
        if (!write_to_ring(scripted_event(writer->output), bytes))
            return true;
    }
    return false;
}

size_t scripted_kernel_wraps(void) {
    return script.wraps;
}
