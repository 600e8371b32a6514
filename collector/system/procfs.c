#include "collector/system/procfs.h"

#include "collector/system/kernel.h"
#include "collector/system/maps.h"
#include "core/array.h"
#include "core/scan.h"

#include <elf.h>
#include <errno.h>
#include <unistd.h>

DEFINE_ARRAY(mapping_array, struct mapping_event);

static void add_numbered_entries(const char *path, GArray *numbers) {
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        uint64_t number;
        if (scan_digits(&name, NULL, 10, &number))
            g_array_append_vals(numbers, &(pid_t){(pid_t)number}, 1);
    }
}

static char *read_entry(pid_t pid, const char *name) {
    g_autofree char *path = g_strdup_printf("/proc/%d/%s", pid, name);
    return system_kernel.read_file(path);
}

GArray *procfs_processes(void) {
    GArray *pids = g_array_new(false, false, sizeof(pid_t));
    add_numbered_entries("/proc", pids);
    return pids;
}

bool procfs_exists(pid_t pid) {
    g_autofree char *path = g_strdup_printf("/proc/%d", pid);
    return access(path, F_OK) == 0;
}

bool procfs_is_long_gone(pid_t pid, bool *was_missing) {
    bool was_missing_before = *was_missing;
    *was_missing = !procfs_exists(pid);
    return was_missing_before && *was_missing;
}

bool procfs_is_denied(pid_t pid) {
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    char first;
    if (readlink(link, &first, 1) >= 0 || errno != EACCES)
        return false;
    struct procfs_stat state;
    return procfs_read_stat(pid, pid, &state) && state.memory_size;
}

char *procfs_program(pid_t pid, uint64_t *ret_entry) {
    g_autofree char *vector_path = g_strdup_printf("/proc/%d/auxv", pid);
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", pid);
    g_autofree Elf64_auxv_t *vector = NULL;
    gsize size = 0;
    if (!g_file_get_contents(vector_path, (char **)&vector, &size, NULL))
        return NULL;
    for (size_t i = 0; i < size / sizeof *vector; i++) {
        if (vector[i].a_type == AT_ENTRY) {
            *ret_entry = vector[i].a_un.a_val;
            return g_file_read_link(link, NULL);
        }
    }
    return NULL;
}

void procfs_add_threads(pid_t pid, GArray *tids) {
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    add_numbered_entries(path, tids);
}

char *procfs_status(pid_t pid, const char *key) {
    // The kernel escapes newlines in the process's name, so that cannot pose as a line.
    g_autofree char *lines = read_entry(pid, "status");
    g_autofree char *status = lines ? g_strconcat("\n", lines, NULL) : NULL;
    g_autofree char *label = g_strdup_printf("\n%s:", key);
    const char *value = status ? strstr(status, label) : NULL;
    if (!value)
        return NULL;
    value += strlen(label);
    return g_strstrip(g_strndup(value, strcspn(value, "\n")));
}

// As proc(5) numbers them.
enum stat_field {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_CHILDREN_FAULTS = 11,
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_CHILDREN_USER_TIME = 16,
    STAT_CHILDREN_SYSTEM_TIME = 17,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_MEMORY_SIZE = 23,
    STAT_CODE_START = 26,
    STAT_STACK_START = 28,
    STAT_CPU = 39,
    STAT_FIELDS,
};

// The state is given as its letter. Other fields that are no plain number are left as they are.
static bool read_stat_fields(pid_t pid, const char *entry, uint64_t values[static STAT_FIELDS]) {
    g_autofree char *text = read_entry(pid, entry);
    const char *next = text ? strrchr(text, ')') : NULL; // The name before it can hold anything.
    for (size_t field = STAT_STATE; field < STAT_FIELDS; field++) {
        next = next ? strchr(next, ' ') : NULL;
        if (!next)
            return false;
        next++;
        if (field == STAT_STATE)
            values[field] = (uint8_t)*next;
        else
            scan_digits(&next, NULL, 10, &values[field]);
    }
    return true;
}

static uint64_t tick_ns(void) {
    return 1000000000 / sysconf(_SC_CLK_TCK);
}

bool procfs_read_cpu_times(pid_t pid, struct cpu_times *ret) {
    uint64_t values[STAT_FIELDS] = {0};
    if (!read_stat_fields(pid, "stat", values))
        return false;
    ret->user = (values[STAT_USER_TIME] + values[STAT_CHILDREN_USER_TIME]) * tick_ns();
    ret->system = (values[STAT_SYSTEM_TIME] + values[STAT_CHILDREN_SYSTEM_TIME]) * tick_ns();
    return true;
}

bool procfs_read_stat(pid_t pid, pid_t tid, struct procfs_stat *ret) {
    // The stat of a whole process would add up the times of all its threads.
    g_autofree char *entry = g_strdup_printf("task/%d/stat", tid);
    uint64_t values[STAT_FIELDS] = {0};
    if (!read_stat_fields(pid, entry, values))
        return false;
    uint64_t tick = tick_ns();
    *ret = (struct procfs_stat){
        .is_runnable = values[STAT_STATE] == 'R',
        .parent = (pid_t)values[STAT_PARENT],
        .cpu = values[STAT_CPU],
        .thread_count = values[STAT_THREADS],
        .children_faults = values[STAT_CHILDREN_FAULTS],
        .cpu_time = (values[STAT_USER_TIME] + values[STAT_SYSTEM_TIME]) * tick,
        .start_time = values[STAT_START_TIME] * tick,
        .memory_size = values[STAT_MEMORY_SIZE],
        .code_start = values[STAT_CODE_START],
        .stack_start = values[STAT_STACK_START],
    };
    return true;
}

static void describe_mappings(struct event event, pid_t tid, const char *program, bool with_data,
                              struct event_sink *sink) {
    g_autofree char *maps = read_entry(tid, "maps");
    g_autoptr(mapping_array) others = mapping_array_new();
    event.kind = EVENT_MAPPING;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        struct maps_line parsed;
        if (!maps_parse_line(line, &parsed) || !(parsed.mapping.is_code || with_data))
            continue;
        event.mapping = parsed.mapping;
        if (g_strcmp0(event.mapping.path, program) == 0)
            emit(sink, &event);
        else
            mapping_array_append(others, event.mapping);
    }
    for (size_t i = 0; i < others->count; i++) {
        event.mapping = others->items[i];
        emit(sink, &event);
    }
}

// A main thread that has exited before the others shows no memory. Returns another, or `pid`.
static pid_t thread_with_memory(pid_t pid, struct procfs_stat *ret_state) {
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    g_autoptr(GDir) threads = g_dir_open(path, 0, NULL);
    for (const char *name; threads && (name = g_dir_read_name(threads));) {
        uint64_t tid;
        if (scan_digits(&name, NULL, 10, &tid) && procfs_read_stat(pid, (pid_t)tid, ret_state) &&
            ret_state->memory_size)
            return (pid_t)tid;
    }
    return pid;
}

void procfs_describe(pid_t pid, uint64_t time, bool with_data, struct event_sink *sink) {
    g_autofree char *name = read_entry(pid, "comm");
    struct procfs_stat state;
    if (!name || !*name || !procfs_read_stat(pid, pid, &state))
        return;
    name[strlen(name) - 1] = '\0';
    pid_t tid =
        !state.memory_size && state.thread_count > 1 ? thread_with_memory(pid, &state) : pid;
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", tid);
    g_autofree char *program = g_file_read_link(link, NULL);

    struct event event = {.kind = EVENT_SNAPSHOT, .pid = pid, .tid = pid, .time = time};
    event.snapshot = (struct snapshot_event){
        .parent_pid = state.parent,
        .image = state.stack_start ? state.stack_start ^ state.code_start << 16 : 0,
        .program = program ?: "",
    };
    emit(sink, &event);
    event.kind = EVENT_NAME;
    event.name.text = name;
    event.name.is_exec = false;
    emit(sink, &event);
    describe_mappings(event, tid, program, with_data, sink);
}
