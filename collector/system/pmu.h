// The performance monitoring units that the kernel lists in sysfs, and their events.
#pragma once

#include "collector/system/kernel.h"

typedef struct pmu {
    char *name;
    uint32_t type;
    GArray *cpus; // int: the only CPUs that have it. NULL if all do.
} pmu;

// NULL if there is none of that name.
pmu *pmu_find(const char *name);
void pmu_free(pmu *unit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(pmu, pmu_free)

bool pmu_is_on_cpu(const pmu *unit, int cpu);

// The units of the cores, by name: none in most virtual machines, several on a hybrid CPU.
GPtrArray *pmu_cores(void);

// The error for a machine without them.
fdotap_error *pmu_missing(void);

bool pmu_exists_with_prefix(const char *prefix);

// The number in caps/NAME, or 0.
unsigned pmu_capability(const pmu *unit, const char *name);

// Whether it has an entry such as "events/mem-loads" or "format/swfilt".
bool pmu_has(const pmu *unit, const char *folder, const char *name);

// Sets the type, and applies terms such as "event=0xc4,umask=0x20,inv" or "mem-loads,ldlat=30".
fdotap_error *pmu_encode(const pmu *unit, const char *terms, struct perf_event_attr *attr);
