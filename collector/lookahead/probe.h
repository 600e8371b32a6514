// What this machine allows look-ahead, found out without touching any other process.
#pragma once

#include "core/error.h"

#include <sys/types.h>

// NULL if look-ahead can work here, perf events aside; else why not.
fdotap_error *lookahead_probe(void);

// NULL if the memory of any of these processes (pid_t) may be read, or there is none; else why not.
fdotap_error *lookahead_probe_access(const GArray *pids);

// Without them a trace cannot be carried across a system call.
bool lookahead_has_breakpoints(void);

// Without it more samples find their thread gone on.
bool lookahead_has_real_time(void);
