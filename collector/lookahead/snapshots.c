#include "collector/lookahead/snapshots.h"

#include "collector/filter.h"
#include "collector/system/procfs.h"
#include "collector/system/workload.h"
#include "core/array.h"
#include "core/clock.h"
#include "core/numbers.h"
#include "core/sorted.h"

#define SHORTEST_LIFE_NS UINT64_C(2000000000)
#define LIFE_PER_COST 20000

struct listed_mapping {
    uint64_t start, end, offset, inode;
};
DEFINE_ARRAY(listed_mapping_array, struct listed_mapping);

struct snapshots {
    const struct lookahead_settings *settings;
    _Atomic uint64_t serials;
    GMutex lock;
    GHashTable *by_pid;
};

static void clear_snapshot(void *memory) {
    struct snapshot *taken = memory;
    g_ptr_array_unref(taken->events);
    listed_mapping_array_free(taken->mappings);
}

struct snapshot *snapshot_ref(struct snapshot *taken) {
    return taken ? g_atomic_rc_box_acquire(taken) : NULL;
}

void snapshot_unref(struct snapshot *taken) {
    if (taken)
        g_atomic_rc_box_release_full(taken, clear_snapshot);
}

static bool explains(const listed_mapping_array *mappings, const struct used_mapping *used) {
    size_t index = COUNT_UP_TO(mappings->items, mappings->count, .end, used->address);
    const struct listed_mapping *listed = index < mappings->count ? &mappings->items[index] : NULL;
    if (!listed || used->address < listed->start)
        return used->is_code && !used->inode; // Generated code belongs to no binary anyway.
    return listed->inode == used->inode &&
           (!used->inode || listed->offset + used->address - listed->start == used->offset);
}

bool snapshot_explains(const struct snapshot *taken, const struct link *link, bool with_data) {
    for (size_t i = 0; i < link->mapping_count; i++) {
        const struct used_mapping *used = &link->mappings[i];
        if ((used->is_code || with_data) && !explains(taken->mappings, used))
            return false;
    }
    return true;
}

void snapshot_emit(const struct snapshot *taken, uint64_t time, struct event_sink *sink) {
    for (size_t i = 0; i < taken->events->len; i++) {
        struct event event = *(const struct event *)taken->events->pdata[i];
        event.time = time;
        emit(sink, &event);
    }
}

static void drop_snapshot(void *taken) {
    snapshot_unref(taken);
}

snapshots *snapshots_new(const struct lookahead_settings *settings) {
    snapshots *table = g_new0(snapshots, 1);
    table->settings = settings;
    table->by_pid = g_hash_table_new_full(NULL, NULL, NULL, drop_snapshot);
    g_mutex_init(&table->lock);
    return table;
}

void snapshots_free(snapshots *table) {
    g_hash_table_unref(table->by_pid);
    g_mutex_clear(&table->lock);
    g_free(table);
}

struct snapshot *snapshots_find(snapshots *table, pid_t pid) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
    return snapshot_ref(g_hash_table_lookup(table->by_pid, GINT_TO_POINTER(pid)));
}

struct reading {
    struct event_sink sink;
    const struct lookahead_settings *settings;
    struct snapshot *taken;
    bool has_wanted_name, has_wanted_binary;
};

static void take_event(struct event_sink *sink, const struct event *event) {
    struct reading *reading = (struct reading *)sink;
    g_ptr_array_add(reading->taken->events, event_copy(event, g_malloc(event_copy_size(event))));
    if (event->kind == EVENT_NAME)
        reading->has_wanted_name =
            filter_wants_name(reading->settings->only_commands, event->name.text);
    if (event->kind != EVENT_MAPPING)
        return;
    const struct mapping_event *mapping = &event->mapping;
    if (mapping->is_code && !reading->has_wanted_binary)
        reading->has_wanted_binary =
            filter_wants_binary(reading->settings->only_binaries, mapping->path);
    listed_mapping_array_append(reading->taken->mappings,
                                (struct listed_mapping){.start = mapping->start,
                                                        .end = mapping->start + mapping->size,
                                                        .offset = mapping->offset,
                                                        .inode = mapping->inode});
}

static int compare_starts(const void *a, const void *b) {
    return COMPARE(((const struct listed_mapping *)a)->start,
                   ((const struct listed_mapping *)b)->start);
}

struct snapshot *snapshots_take(snapshots *table, pid_t pid) {
    uint64_t start = thread_cpu_ns();
    g_autoptr(snapshot) taken = g_atomic_rc_box_new(snapshot);
    *taken = (struct snapshot){.serial = ++table->serials,
                               .time = monotonic_ns(),
                               .events = g_ptr_array_new_with_free_func(g_free),
                               .mappings = listed_mapping_array_new()};
    struct reading reading = {.sink = {take_event},
                              .settings = table->settings,
                              .taken = taken,
                              .has_wanted_binary = !table->settings->only_binaries};
    procfs_describe(pid, taken->time, table->settings->access_period, &reading.sink);
    if (!taken->mappings->count)
        return NULL;
    g_array_sort(&taken->mappings->raw, compare_starts);
    taken->is_wanted = reading.has_wanted_name && reading.has_wanted_binary &&
                       workload_is_selected(table->settings->options, pid);
    taken->cost = thread_cpu_ns() - start;
    taken->life = MAX(SHORTEST_LIFE_NS, taken->cost * LIFE_PER_COST);
    // A young process may still be loading libraries. No link shows those that are only callers.
    if (taken->is_wanted)
        taken->life = MIN(taken->life, process_cpu_ns(pid));

    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
    g_hash_table_insert(table->by_pid, GINT_TO_POINTER(pid), snapshot_ref(taken));
    return g_steal_pointer(&taken);
}

static bool is_recent(const struct snapshot *taken) {
    return monotonic_ns() - taken->time < taken->life;
}

struct snapshot *snapshots_refresh(snapshots *table, pid_t pid) {
    g_autoptr(snapshot) known = snapshots_find(table, pid);
    return known && is_recent(known) ? g_steal_pointer(&known) : snapshots_take(table, pid);
}

void snapshots_forget(snapshots *table, pid_t pid) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
    g_hash_table_remove(table->by_pid, GINT_TO_POINTER(pid));
}

static gboolean is_old(void *pid, void *taken, void *unused) {
    return !is_recent(taken);
}

void snapshots_sweep(snapshots *table) {
    g_autoptr(GMutexLocker) locked = g_mutex_locker_new(&table->lock);
    g_hash_table_foreach_remove(table->by_pid, is_old, NULL);
}
