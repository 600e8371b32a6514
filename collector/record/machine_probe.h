// Finds out what this machine allows. Each way of sampling is tried for real, because settings
// mislead: a virtual machine may open an event that then never fires.
#pragma once

#include "core/error.h"

// Each error is NULL where that works, and else gives the cause and the fix.
typedef struct machine_probe {
    fdotap_error *kernel, *perf_events;
    fdotap_error *hardware, *lookahead, *timer; // The modes.
    fdotap_error *loads;
    bool has_loads_by_lookahead; // And not in hardware.

    fdotap_error *memory_access; // To a child's memory, for look-ahead.
    int ptrace_scope;            // Yama's, if it keeps us to our own children; else 0.
    bool has_breakpoints, has_real_time;

    int paranoid_level;
    bool may_record_machine;

    bool is_container, has_seccomp_filter;
    double cpu_quota;       // In CPUs; 0 if there is none.
    uint64_t locked_memory; // In bytes; UINT64_MAX if there is no limit.
} machine_probe;

// `subject` is a command that calls machine_probe_compute and exits. It is recorded in each way,
// with the usual messages to the log.
machine_probe machine_probe_run(const char *const *subject);
void machine_probe_clear(machine_probe *probe);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(machine_probe, machine_probe_clear)

// The name of the mode that `auto` would take, or NULL if none works.
const char *machine_probe_mode(const machine_probe *probe);

void machine_probe_compute(void);
