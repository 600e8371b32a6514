#include "collector/system/procfs.h"

#include "collector/system/kernel.h"
#include "core/scan.h"

#include <stdlib.h>
#include <unistd.h>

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

void procfs_add_threads(pid_t pid, GArray *tids) {
    g_autofree char *path = g_strdup_printf("/proc/%d/task", pid);
    add_numbered_entries(path, tids);
}

char *procfs_status(pid_t pid, const char *key) {
    // The kernel escapes newlines in the process's name, so that cannot pose as a line.
    g_autofree char *status = read_entry(pid, "status");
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
    STAT_USER_TIME = 14,
    STAT_SYSTEM_TIME = 15,
    STAT_THREADS = 20,
    STAT_START_TIME = 22,
    STAT_MEMORY_SIZE = 23,
    STAT_CODE_START = 26,
    STAT_STACK_START = 28,
    STAT_FIELDS,
};

bool procfs_read_stat(pid_t pid, pid_t tid, struct procfs_stat *ret) {
    // The stat of a whole process would add up the times of all its threads.
    g_autofree char *name = g_strdup_printf("task/%d/stat", tid);
    g_autofree char *text = read_entry(pid, name);
    const char *name_end = text ? strrchr(text, ')') : NULL;
    if (!name_end)
        return false;
    uint64_t values[STAT_FIELDS] = {0}; // Fields that are no plain number stay 0.
    const char *next = name_end;
    for (size_t field = STAT_STATE; field < STAT_FIELDS; field++) {
        next = strchr(next, ' ');
        if (!next)
            return false;
        next++;
        scan_digits(&next, NULL, 10, &values[field]);
    }
    uint64_t tick = 1000000000 / sysconf(_SC_CLK_TCK);
    *ret = (struct procfs_stat){
        .is_runnable = g_str_has_prefix(name_end, ") R"),
        .parent = (pid_t)values[STAT_PARENT],
        .threads = values[STAT_THREADS],
        .cpu_time = (values[STAT_USER_TIME] + values[STAT_SYSTEM_TIME]) * tick,
        .start_time = values[STAT_START_TIME] * tick,
        .memory_size = values[STAT_MEMORY_SIZE],
        .code_start = values[STAT_CODE_START],
        .stack_start = values[STAT_STACK_START],
    };
    return true;
}

// "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH"
bool procfs_parse_mapping(char *line, struct mapping_event *ret) {
    char *next;
    *ret = (struct mapping_event){.start = strtoull(line, &next, 16)};
    if (*next != '-')
        return false;
    ret->size = strtoull(next + 1, &next, 16) - ret->start;
    if (strnlen(next, 6) < 6)
        return false;
    ret->is_code = next[3] == 'x';
    ret->offset = strtoull(next + 5, &next, 16);
    ret->device_major = strtoul(next, &next, 16);
    ret->device_minor = strtoul(next + (*next == ':'), &next, 16);
    ret->inode = strtoull(next, &next, 10);
    next += strspn(next, " ");
    for (char *escape = next; (escape = strstr(escape, "\\012"));) {
        *escape++ = '\n';
        memmove(escape, escape + 3, strlen(escape + 3) + 1);
    }
    ret->path = *next ? next : "//anon";
    return true;
}

static void describe_mappings(struct event event, pid_t tid, const char *program, bool with_data,
                              struct event_sink *sink) {
    g_autofree char *maps = read_entry(tid, "maps");
    g_autoptr(GArray) others = g_array_new(false, false, sizeof event.mapping);
    event.kind = EVENT_MAPPING;
    for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
        if (!procfs_parse_mapping(line, &event.mapping) || !(event.mapping.is_code || with_data))
            continue;
        if (g_strcmp0(event.mapping.path, program) == 0)
            emit(sink, &event);
        else
            g_array_append_val(others, event.mapping);
    }
    for (size_t i = 0; i < others->len; i++) {
        event.mapping = g_array_index(others, struct mapping_event, i);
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
    pid_t tid = !state.memory_size && state.threads > 1 ? thread_with_memory(pid, &state) : pid;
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
