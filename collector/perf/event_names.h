// Events and branch filters as users of perf record write them.
#pragma once

#include "collector/system/pmu.h"

// Takes a generic name ("cycles"), a raw code ("r20c4"), a unit's terms ("cpu/event=0xc4/"), a name
// from sysfs or one from libpfm4, each with perf's modifiers (":upp"). Without u, k or h it samples
// user space only. `core` is the unit that the event is wanted for, or NULL if the machine has
// none. An event of another unit comes back with that unit's type, and a code that names no unit
// with PERF_TYPE_RAW.
fdotap_error *event_parse(const char *text, const pmu *core, struct perf_event_attr *attr);

// Whether it is for one unit by name, as "cpu_core/event=0xc4/" is.
bool event_names_a_unit(const char *text);

// Makes the attr one of perf's generic hardware events, on `core`.
void event_make_generic(struct perf_event_attr *attr, uint64_t config, const pmu *core);

// The argument of -j, such as "any,u", as a branch_sample_type.
fdotap_error *branch_filter_parse(const char *text, uint64_t *ret);
