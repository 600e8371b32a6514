#include "collector/system/procfs.h"

#include "collector/system/kernel.h"

#include <stdlib.h>
#include <unistd.h>

static void add_numbered_entries(const char *path, GArray *numbers) {
    g_autoptr(GDir) directory = g_dir_open(path, 0, NULL);
    for (const char *name; directory && (name = g_dir_read_name(directory));) {
        pid_t number = (pid_t)strtol(name, NULL, 10);
        if (number > 0)
            g_array_append_val(numbers, number);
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

bool procfs_read_stat(pid_t pid, pid_t tid, struct procfs_stat *ret) {
    enum { STATE = 3, PARENT, USER = 14, SYSTEM, START = 22, MEMORY_SIZE, CODE = 26, STACK = 28 };
    g_autofree char *name = g_strdup_printf("task/%d/stat", tid);
    g_autofree char *text = read_entry(pid, name);
    const char *name_end = text ? strrchr(text, ')') : NULL;
    if (!name_end)
        return false;
    g_auto(GStrv) fields = g_strsplit(name_end, " ", STACK); // The name is the second.
    if (g_strv_length(fields) < STACK)
        return false;
    uint64_t tick = 1000000000 / sysconf(_SC_CLK_TCK);
#define NUMBER(field) g_ascii_strtoull(fields[(field) - 2], NULL, 10)
    *ret = (struct procfs_stat){
        .is_runnable = *fields[STATE - 2] == 'R',
        .parent = (pid_t)NUMBER(PARENT),
        .cpu_time = (NUMBER(USER) + NUMBER(SYSTEM)) * tick,
        .start_time = NUMBER(START) * tick,
        .memory_size = NUMBER(MEMORY_SIZE),
        .code_start = NUMBER(CODE),
        .stack_start = NUMBER(STACK),
    };
#undef NUMBER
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

// False if the thread shows no mappings, as a main thread that has exited before the others.
static bool describe_mappings(struct event event, pid_t tid, bool with_data,
                              struct event_sink *sink) {
    g_autofree char *maps = read_entry(tid, "maps");
    g_autofree char *link = g_strdup_printf("/proc/%d/exe", tid);
    g_autofree char *program = g_file_read_link(link, NULL);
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
    return maps && *maps;
}

void procfs_describe(pid_t pid, uint64_t time, bool with_data, struct event_sink *sink) {
    g_autofree char *name = read_entry(pid, "comm");
    struct procfs_stat state;
    if (!name || !*name || !procfs_read_stat(pid, pid, &state))
        return;
    name[strlen(name) - 1] = '\0';
    struct event event = {.kind = EVENT_FORK, .pid = pid, .tid = pid, .time = time};
    event.fork.parent_pid = event.fork.parent_tid = state.parent;
    event.fork.is_existing = true;
    emit(sink, &event);
    emit(sink, &(struct event){EVENT_NAME, pid, pid, time, .name = {name, .is_exec = true}});

    bool has_mappings = describe_mappings(event, pid, with_data, sink);
    g_autoptr(GArray) tids = g_array_new(false, false, sizeof(pid_t));
    procfs_add_threads(pid, tids);
    for (size_t i = 0; i < tids->len; i++) {
        pid_t tid = g_array_index(tids, pid_t, i);
        if (tid == pid)
            continue;
        emit(sink, &(struct event){EVENT_FORK, pid, tid, time, .fork = {pid, pid, true}});
        has_mappings = has_mappings || describe_mappings(event, tid, with_data, sink);
    }
}
