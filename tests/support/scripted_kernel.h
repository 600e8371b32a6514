// A kernel for tests, behind the seam of collector/system/kernel.h. It presents a machine, refuses
// what Linux refuses on such a machine, and plays the records of a perf.data file
// through real rings.
#pragma once

#include "collector/system/kernel.h"

struct scripted_pmu {
    const char *name;
    uint32_t type;
    const char *cpus; // A list such as "0-3", or NULL for all.
    unsigned branches, max_precise;
    const char *const *files; // Pairs of a name, such as "events/mem-loads", and its text.
};

struct machine {
    const char *vendor, *flags;
    unsigned family, model;
    struct scripted_pmu pmus[3];
    unsigned cpu_count;    // 2 by default.
    uint64_t offline_cpus; // One bit for each.
    bool is_unprivileged, has_seccomp;
    bool is_old; // Linux 5.10.
    // KVM opens an event that its filter forbids, and never counts it.
    enum { ALLOWS_ALL_EVENTS, FILTERS_RAW_EVENTS, FILTERS_ALL_EVENTS } hypervisor;
    bool has_lost_branch_stacks; // KVM reads zeros from them while the host has them.
    int paranoid;                // For the unprivileged.
    int errnum;                  // Every open fails with it.
    unsigned real_precision;     // If lower than what sysfs claims.
    size_t locked_pages;         // For all rings together; 0 for any number.
    const char *symbols;         // The text of /proc/kallsyms, or NULL.
    GBytes *notes;               // /sys/kernel/notes, or NULL.
};

// The files of Intel's core units.
extern const char *const intel_files[], *const intel_aux_files[];

struct opened_event {
    struct perf_event_attr attr;
    pid_t pid;
    int fd, cpu, group, output;
    bool is_dropped; // It covered a whole CPU, which went offline.
    uint64_t lost, enabled_ns;
    void *memory;
    size_t size;
};

// Until scripted_kernel_end, which fails the test if an event is still open. The test may change
// the hypervisor's behaviour in `machine` meanwhile.
void scripted_kernel_start(const struct machine *machine);
void scripted_kernel_end(void);

void scripted_kernel_set_online(int cpu, bool is_online);

// The live event that samples on a CPU, or the one that reports mappings. NULL if there is none.
struct opened_event *scripted_sampler(int cpu, bool of_loads);
struct opened_event *scripted_tracker(int cpu);
struct opened_event *scripted_event(int fd);

// Queues a file's records in order of time. Unless `pid` is 0, they all become that process's.
void scripted_kernel_load(const char *path, uint32_t pid);

// Writes records, with the fields that their reader asked for, until a ring is full. False once
// all have been written.
bool scripted_kernel_play(void);

// Writes samples of the sampler on that CPU, as far as the hypervisor lets it take any.
void scripted_kernel_sample(int cpu, size_t count);

// How many records have straddled the end of a ring.
size_t scripted_kernel_wraps(void);
