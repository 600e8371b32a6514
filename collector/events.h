// What every source yields, and the sink that takes it. Whatever an event points to is borrowed
// for the call. Live sources stamp events with CLOCK_MONOTONIC, so that they can be put in order.
#pragma once

#include "core/recording.h"

// The kernel's layout, so that stacks are used where they lie, aligned or not.
struct branch_entry {
    uint64_t from, to, flags;
} __attribute__((packed));

#define BRANCH_FLAG_MISPREDICTED UINT64_C(1)
#define BRANCH_FLAG_PREDICTED UINT64_C(2)

struct data_access {
    uint64_t ip, address;
    uint32_t latency; // In cycles; 0 if unknown.
    bool is_store;
    uint8_t region; // enum data_region where the source knows it (a stack), else REGION_OTHER.
};

struct sample_event {
    const char *event_name;   // Interned with g_intern_string, or static.
    enum recording_mode mode; // 0 for a load event, whose IP tells nothing about where time goes.
    bool in_kernel;
    uint64_t ip, period;
    const struct branch_entry *branches; // Newest first.
    size_t branch_count;
    const struct data_access *accesses;
    size_t access_count;
    uint64_t access_weight; // Accesses of the program that each one here stands for; 0 if unknown.
};

struct mapping_event {
    uint64_t start, size, offset;
    const char *path; // As the process sees it, with the kernel's " (deleted)".
    bool is_code;
    bool is_excluded; // Set by the filter: the code is there, but nothing may be attributed to it.
    uint32_t device_major, device_minor; // With the inode, zero if unknown.
    uint64_t inode;
    struct binary_id build_id; // Size 0 if unknown.
};

// Whether the mapping has a file behind it, unlike [vdso] and anonymous memory.
bool mapping_has_file(const struct mapping_event *mapping);

// Removes the mark that the kernel puts after the name of a deleted file.
#define DELETED_SUFFIX " (deleted)"
void strip_deleted_suffix(char *path);

// A running process as /proc shows it, at first sight or again. Its name and all of its mappings
// follow as events of the same time, and replace the earlier ones. Its heap blocks live on.
struct snapshot_event {
    uint32_t parent_pid;
    uint64_t image; // Changes with an exec, and when another process gets the id; 0 if unknown.
    const char *program; // The path of its executable; empty if unknown.
};

struct allocation_event {
    uint64_t address, size;
    uint64_t interval;     // The mean number of bytes between samples.
    const uint64_t *stack; // Return addresses, the allocator's caller first.
    size_t depth;
};

enum event_kind {
    EVENT_SAMPLE,
    EVENT_MAPPING,
    EVENT_FORK, // A thread if `parent_pid` equals `pid`.
    EVENT_NAME, // An exec or a rename.
    EVENT_EXIT, // Of one thread, or of all that are left if `tid` is 0.
    EVENT_SNAPSHOT,
    EVENT_COUNTER,
    EVENT_ALLOCATION,
    EVENT_FREE, // Only `allocation.address` is set.
};

struct event {
    enum event_kind kind;
    uint32_t pid, tid;
    uint64_t time; // Nanoseconds; 0 if unknown, and for what existed before the recording began.
    union {
        struct sample_event sample;
        struct mapping_event mapping;
        struct snapshot_event snapshot;
        struct allocation_event allocation;
        struct {
            uint32_t parent_pid, parent_tid;
            bool is_existing; // In perf.data only: it ran before, and its own mappings follow.
        } fork;
        struct {
            const char *text;
            bool is_exec;
        } name;
        struct {
            const char *name; // Of a counter of the recording, such as COUNTER_LOST.
            uint64_t value;
        } counter;
    };
};

// Copies an event, and whatever it points to, into an aligned buffer of event_copy_size bytes.
size_t event_copy_size(const struct event *original);
struct event *event_copy(const struct event *original, void *buffer);

// Embed it as the first member of the struct that takes the events. Sinks are not thread-safe.
struct event_sink {
    void (*take)(struct event_sink *sink, const struct event *event);
};

static inline void emit(struct event_sink *sink, const struct event *event) {
    sink->take(sink, event);
}

static inline void emit_counter(struct event_sink *sink, const char *name, uint64_t value) {
    emit(sink, &(struct event){.kind = EVENT_COUNTER, .counter = {name, value}});
}
