#include "collector/aggregate/process_table.h"

#include "collector/aggregate/address_space.h"
#include "collector/system/procfs.h"
#include "core/clock.h"

// Samples can follow an exit, so a process stays until this many others have ended after it.
enum { ENDED_KEPT = 256 };

// Longer than any event takes to reach us.
#define SWEEP_INTERVAL_NS UINT64_C(2000000000)

struct process {
    uint32_t pid, last_tid;
    uint64_t image; // Of its last snapshot, or 0.
    struct address_space space;
    GHashTable *threads; // Those known to be alive. Any of them may outlive the main thread.
    bool has_main_thread, was_missing;
    bool has_unknown_threads; // A snapshot does not list them.
    GList *ended;             // Its place in the table's queue, once no thread is left.
};

struct process_table {
    mapped_files *files;
    bool is_live;
    GHashTable *by_pid;
    struct process *last; // Runs of events come from one process.
    GQueue ended;
    uint64_t next_sweep;
};

static void free_process(void *data) {
    struct process *process = data;
    address_space_deinit(&process->space);
    g_hash_table_unref(process->threads);
    g_free(process);
}

process_table *process_table_new(mapped_files *files, bool is_live) {
    process_table *table = g_new(process_table, 1);
    *table = (process_table){
        .files = files,
        .is_live = is_live,
        .by_pid = g_hash_table_new_full(NULL, NULL, NULL, free_process),
    };
    return table;
}

void process_table_free(process_table *table) {
    g_queue_clear(&table->ended);
    g_hash_table_unref(table->by_pid);
    g_free(table);
}

static struct process *find_process(process_table *table, uint32_t pid) {
    if (!table->last || table->last->pid != pid)
        table->last = g_hash_table_lookup(table->by_pid, GUINT_TO_POINTER(pid));
    return table->last;
}

static struct process *get_process(process_table *table, uint32_t pid) {
    struct process *process = find_process(table, pid);
    if (process)
        return process;
    process = g_new(struct process, 1);
    *process = (struct process){
        .pid = pid, .threads = g_hash_table_new(NULL, NULL), .has_main_thread = true};
    address_space_init(&process->space);
    g_hash_table_insert(table->by_pid, GUINT_TO_POINTER(pid), process);
    return process;
}

static void revive(process_table *table, struct process *process) {
    if (process->ended)
        g_queue_delete_link(&table->ended, g_steal_pointer(&process->ended));
}

static void add_thread(process_table *table, struct process *process, uint32_t tid) {
    if (tid == process->pid || tid == process->last_tid)
        return;
    process->last_tid = tid;
    g_hash_table_add(process->threads, GUINT_TO_POINTER(tid));
    revive(table, process);
}

// After a fork or an exec, whatever had this id before is gone.
static void restart(process_table *table, struct process *process, const struct process *parent) {
    revive(table, process);
    address_space_reset(&process->space, parent ? &parent->space : NULL);
    g_hash_table_remove_all(process->threads);
    process->last_tid = 0;
    process->has_main_thread = true;
    process->was_missing = false;
    process->has_unknown_threads = false;
    process->image = 0;
}

static bool take_snapshot(process_table *table, const struct event *event) {
    struct process *process = get_process(table, event->pid);
    uint64_t image = event->snapshot.image;
    bool is_other_program = process->image && image && process->image != image;
    bool has_main_thread = process->has_main_thread || is_other_program;
    restart(table, process, NULL);
    process->has_main_thread = has_main_thread;
    process->has_unknown_threads = true;
    process->image = image;
    return is_other_program;
}

static void take_fork(process_table *table, const struct event *event) {
    struct process *process = get_process(table, event->pid);
    if (event->fork.parent_pid == event->pid)
        add_thread(table, process, event->tid);
    else if (!event->fork.is_existing)
        restart(table, process, find_process(table, event->fork.parent_pid));
}

static void take_name(process_table *table, const struct event *event) {
    struct process *process = get_process(table, event->pid);
    if (event->name.is_exec)
        restart(table, process, NULL);
    add_thread(table, process, event->tid);
    if (event->tid == event->pid && !table->is_live)
        process->space.has_program = false; // Old kernels do not mark an exec.
}

static bool has_threads(const process_table *table, const struct process *process) {
    if (process->has_main_thread || g_hash_table_size(process->threads))
        return true;
    // A main thread that has exited still counts as one.
    struct procfs_stat state;
    pid_t pid = (pid_t)process->pid;
    return table->is_live && process->has_unknown_threads && procfs_read_stat(pid, pid, &state) &&
           state.thread_count > 1;
}

static bool take_exit(process_table *table, const struct event *event) {
    struct process *process = find_process(table, event->pid);
    if (!process)
        return false;
    if (!event->tid) {
        g_hash_table_remove_all(process->threads);
        process->has_main_thread = process->has_unknown_threads = false;
    }
    process->has_main_thread &= event->tid != event->pid;
    process->last_tid = 0;
    g_hash_table_remove(process->threads, GUINT_TO_POINTER(event->tid));
    if (process->ended || has_threads(table, process))
        return false;
    g_queue_push_tail(&table->ended, process);
    process->ended = table->ended.tail;
    if (table->ended.length > ENDED_KEPT) {
        const struct process *oldest = g_queue_pop_head(&table->ended);
        g_hash_table_remove(table->by_pid, GUINT_TO_POINTER(oldest->pid));
        table->last = NULL;
    }
    return true;
}

bool process_table_update(process_table *table, const struct event *event) {
    switch (event->kind) {
    case EVENT_SAMPLE:
        if (!event->sample.in_kernel && find_process(table, event->pid))
            add_thread(table, table->last, event->tid);
        return false;
    case EVENT_MAPPING:
        address_space_map(&get_process(table, event->pid)->space, table->files, event->pid,
                          &event->mapping, table->is_live);
        return false;
    case EVENT_FORK:
        take_fork(table, event);
        return false;
    case EVENT_NAME:
        take_name(table, event);
        return false;
    case EVENT_EXIT:
        return take_exit(table, event);
    case EVENT_SNAPSHOT:
        process_table_sweep(table); // A source of snapshots may report no exits.
        return take_snapshot(table, event);
    default:
        return false;
    }
}

void process_table_sweep(process_table *table) {
    uint64_t now = monotonic_ns();
    if (!table->is_live || now < table->next_sweep)
        return;
    table->next_sweep = now + SWEEP_INTERVAL_NS;
    table->last = NULL;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->by_pid);
    for (struct process *process; g_hash_table_iter_next(&iterator, NULL, (void **)&process);) {
        if (procfs_is_long_gone((pid_t)process->pid, &process->was_missing)) {
            revive(table, process);
            g_hash_table_iter_remove(&iterator);
        }
    }
}

void process_table_list_binaries(const process_table *table, GHashTable *set) {
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, table->by_pid);
    for (struct process *process; g_hash_table_iter_next(&iterator, NULL, (void **)&process);)
        address_space_list_binaries(&process->space, set);
}

bool process_table_is_excluded(process_table *table, uint32_t pid, uint64_t address) {
    const struct process *process = find_process(table, pid);
    return process && address_space_is_excluded(&process->space, address);
}

const struct mapped_code *process_table_find_code(process_table *table, uint32_t pid,
                                                  uint64_t address) {
    const struct process *process = find_process(table, pid);
    return process ? address_space_find_code(&process->space, address) : NULL;
}

static bool find_span(struct code_map *map, uint64_t address, struct code_span *ret) {
    struct process_code *code = (struct process_code *)map;
    const struct range *range = code->space ? address_space_find_range(code->space, address) : NULL;
    if (!range)
        return false;
    *ret = (struct code_span){
        .start = range->span.start, .size = range->span.size, .offset = range->span.offset};
    if (range->file) {
        ret->binary = range->span.binary;
        ret->file = mapped_files_code(code->files, range->file);
    }
    return true;
}

struct process_code process_table_code(process_table *table, uint32_t pid) {
    const struct process *process = find_process(table, pid);
    return (struct process_code){.map = {.find = find_span},
                                 .space = process ? &process->space : NULL,
                                 .files = table->files};
}

bool process_table_locate(process_table *table, uint32_t pid, uint64_t address,
                          struct location *ret) {
    const struct mapped_code *range = process_table_find_code(table, pid, address);
    if (range)
        *ret = (struct location){range->binary, address - range->start + range->offset};
    return range;
}

enum data_region process_table_locate_data(process_table *table, uint32_t pid, uint64_t address,
                                           struct location *ret) {
    const struct process *process = find_process(table, pid);
    return process ? address_space_find_data(&process->space, address, ret) : REGION_OTHER;
}
