#include "collector/system/lineage.h"

#include "collector/system/procfs.h"
#include "core/clock.h"
#include "core/scan.h"

#include <dirent.h>

enum { SWEEP_MARGIN = 1024 };

struct relative {
    ino_t inode;         // Of its folder in /proc. The next process with that id gets another.
    uint64_t started_by; // On CLOCK_BOOTTIME. One that started later only has the same id.
    pid_t parent;        // 0 once `is_member` is settled.
    bool is_member;
};

struct lineage {
    GHashTable *by_pid; // Strangers too.
    size_t sweep_at;
};

static GHashTable *new_table(void) {
    return g_hash_table_new_full(NULL, NULL, NULL, g_free);
}

lineage *lineage_new(void) {
    lineage *family = g_new(lineage, 1);
    *family = (lineage){new_table(), SWEEP_MARGIN};
    return family;
}

void lineage_free(lineage *family) {
    g_hash_table_unref(family->by_pid);
    g_free(family);
}

static struct relative *find(const lineage *family, pid_t pid) {
    return g_hash_table_lookup(family->by_pid, GINT_TO_POINTER(pid));
}

static void remember(GHashTable *table, pid_t pid, const struct relative *process) {
    g_hash_table_insert(table, GINT_TO_POINTER(pid), g_memdup2(process, sizeof *process));
}

void lineage_adopt(lineage *family, pid_t pid, uint64_t time) {
    uint64_t age = monotonic_ns() - time;
    remember(family->by_pid, pid,
             &(struct relative){.started_by = clock_ns(CLOCK_BOOTTIME) - age, .is_member = true});
    if (g_hash_table_size(family->by_pid) >= family->sweep_at)
        g_array_unref(lineage_members(family));
}

// False if it has gone.
static bool identify(const lineage *family, pid_t pid, ino_t inode, struct relative *ret) {
    const struct relative *known = find(family, pid);
    if (known && known->inode == inode) {
        *ret = *known;
        return true;
    }
    struct procfs_stat state;
    if (!procfs_read_stat(pid, pid, &state))
        return false;
    *ret = (struct relative){inode, state.start_time};
    if (known && state.start_time <= known->started_by)
        ret->is_member = known->is_member;
    if (!ret->is_member)
        ret->parent = state.parent;
    return true;
}

// Settles the process and its unsettled ancestors.
static bool settle(const lineage *family, struct relative *process) {
    if (!process->parent)
        return process->is_member;
    g_autoptr(GPtrArray) line = g_ptr_array_new();
    while (process && process->parent) {
        g_ptr_array_add(line, process);
        struct relative *parent = find(family, process->parent);
        process->parent = 0; // At once, because reused ids can make a circle.
        process = parent;
    }
    for (size_t i = 0; i < line->len; i++) {
        struct relative *descendant = line->pdata[i];
        if (process)
            descendant->is_member = process->is_member;
        else
            descendant->inode = 0; // An ancestor came or went as we read, so look again next time.
    }
    return process && process->is_member;
}

GArray *lineage_members(lineage *family) {
    g_autoptr(GArray) pids = g_array_new(false, false, sizeof(pid_t));
    DIR *directory = opendir("/proc");
    if (!directory)
        return g_steal_pointer(&pids);
    GHashTable *present = new_table();
    for (const struct dirent *entry; (entry = readdir(directory));) {
        const char *name = entry->d_name;
        uint64_t number = 0;
        scan_digits(&name, NULL, 10, &number);
        pid_t pid = (pid_t)number;
        struct relative process;
        if (pid > 0 && identify(family, pid, entry->d_ino, &process)) {
            remember(present, pid, &process);
            g_array_append_val(pids, pid);
        }
    }
    closedir(directory);
    g_hash_table_unref(family->by_pid);
    family->by_pid = present;
    family->sweep_at = 2 * (size_t)pids->len + SWEEP_MARGIN;

    GArray *members = g_array_new(false, false, sizeof(pid_t));
    for (size_t i = 0; i < pids->len; i++) {
        pid_t pid = g_array_index(pids, pid_t, i);
        if (settle(family, find(family, pid)))
            g_array_append_val(members, pid);
    }
    return members;
}
