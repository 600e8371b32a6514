// What every source yields, and the sink that takes it. Whatever an event points to is borrowed
// for the call. Live sources stamp events with CLOCK_MONOTONIC, so that they can be put in order.
#pragma once

#include "collector/stack_registers.h"
#include "core/recording.h"

// The kernel's layout, so that stacks are used where they lie, aligned or not.
struct branch_entry {
    uint64_t from, to, flags;
} __attribute__((packed));

#define BRANCH_FLAG_MISPREDICTED UINT64_C(1)

// The kernel's numbers. Look-ahead leaves direct and conditional jumps unknown.
enum branch_kind {
    BRANCH_UNKNOWN = 0,
    BRANCH_JUMP = 2,
    BRANCH_INDIRECT_JUMP = 3,
    BRANCH_CALL = 4,
    BRANCH_RETURN = 6,
};

// In bits that the kernel reserves, look-ahead adds a call's length, and bits 3 to 29 of the stack
// pointer: as it is before a call, and after any other branch.
enum { BRANCH_KIND_SHIFT = 20, BRANCH_LENGTH_SHIFT = 33, BRANCH_STACK_SHIFT = 34 };

static inline uint64_t branch_flags(enum branch_kind kind, uint64_t length,
                                    uint64_t stack_pointer) {
    return (uint64_t)kind << BRANCH_KIND_SHIFT | length << BRANCH_LENGTH_SHIFT |
           (stack_pointer & ~UINT64_C(7)) << BRANCH_STACK_SHIFT;
}

static inline enum branch_kind branch_kind_of(uint64_t flags) {
    enum { CONDITIONAL = 1, INDIRECT_CALL = 5 };
    unsigned kind = flags >> BRANCH_KIND_SHIFT & 15;
    if (kind == INDIRECT_CALL)
        return BRANCH_CALL;
    return kind == CONDITIONAL || kind > BRANCH_RETURN ? BRANCH_JUMP : kind;
}

static inline unsigned branch_length(uint64_t flags) {
    return flags >> BRANCH_LENGTH_SHIFT & 15;
}

static inline uint64_t branch_stack_pointer(uint64_t flags) {
    return flags >> BRANCH_STACK_SHIFT & ~UINT64_C(7);
}

// How far the branch's stack pointer is above another one, if that is less than 512 MiB either way.
static inline int64_t branch_height_above(uint64_t flags, uint64_t stack_pointer) {
    uint64_t difference = branch_stack_pointer(flags) - (stack_pointer & ~UINT64_C(7));
    return (int64_t)(difference << BRANCH_STACK_SHIFT) >> BRANCH_STACK_SHIFT;
}

static inline bool branch_is_wrong_path(const struct branch_entry *entry) {
    return (entry->flags >> 24 & 3) == 1; // AMD's speculation field.
}

// The kernel returns to where it was entered, so the neighbours of its entries form a range.
static inline bool branch_is_passed_over(const struct branch_entry *entry) {
    return branch_is_wrong_path(entry) || (entry->from | entry->to) >> 63;
}

// Return addresses in user space, the innermost first. They are used where they lie.
struct call_chain {
    const struct chain_entry {
        uint64_t address;
    } __attribute__((packed)) * entries;
    size_t length;
};

// The top of a thread's stack, to be unwound later. It goes no further than the aggregator.
struct stack_copy {
    struct frame_registers registers;
    size_t position;  // In a trace: how many of its entries came before.
    uint64_t address; // Of the first byte.
    size_t size;      // A multiple of 8.
    uint8_t bytes[];
};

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
    uint64_t cpu_time; // What a trace's first instruction stands for, in ns; 0 for its period.
    const struct branch_entry *branches; // Newest first.
    size_t branch_count;
    const struct data_access *accesses;
    size_t access_count;
    uint64_t access_weight; // Accesses of the program that each one here stands for; 0 if unknown.
    // A sample's stack is that after its newest branch. A trace has a copy for its start, and one
    // for each place where the thread has run unseen.
    struct call_chain chain;
    const struct stack_copy *stack_copies; // One right after the other, the oldest first.
    size_t stack_copy_bytes;
};

// The copy after `previous`, or the first if that is NULL. NULL after the last.
const struct stack_copy *sample_next_stack_copy(const struct sample_event *sample,
                                                const struct stack_copy *previous);

// The process of the kernel's own mapping: see core/kernel_image.h.
#define KERNEL_PID UINT32_MAX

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

// The kernel's mapping, and the news of a lost free, belong to no process and hold for all.
static inline bool event_concerns_all(const struct event *event) {
    return (event->kind == EVENT_MAPPING && event->pid == KERNEL_PID) ||
           (event->kind == EVENT_FREE && event->pid == 0);
}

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
