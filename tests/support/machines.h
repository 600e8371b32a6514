// Machines for the scripted kernel to play.
#pragma once

#include "tests/support/scripted_kernel.h"

#include <errno.h>

#define INTEL(number, ...) {"GenuineIntel", .family = 6, .model = (number), __VA_ARGS__}
#define AMD(number, ...) {"AuthenticAMD", .family = 0x19, .model = (number), __VA_ARGS__}
#define CORE(depth, precision) {"cpu", 4, NULL, (depth), (precision), intel_files}
#define HYBRID                                                                                     \
    .pmus = {{"cpu_core", 4, "0", 32, 3, intel_aux_files}, {"cpu_atom", 7, "1", 32, 3, intel_files}}
#define FILES(...)                                                                                 \
    (const char *const[]) {                                                                        \
        __VA_ARGS__, NULL                                                                          \
    }
#define AMD_CORE(depth) {"cpu", 4, NULL, (depth), 0, FILES("format/event", "config:0-7,32-35")}
#define ARM_FILES(...) FILES("format/event", "config:0-15", "events/br_retired", __VA_ARGS__)
#define ARM_CORE(name, type, cpus)                                                                 \
    {(name), (type), (cpus),                                                                       \
     32,     0,      ARM_FILES("event=0x0021", "events/pc_write_retired", "event=0x000c")}
#define GUEST(...) INTEL(85, .flags = "hypervisor", .pmus = {CORE(32, 0)}, __VA_ARGS__)

static const struct machine
    westmere = INTEL(44, .pmus = {CORE(16, 2)}),
    haswell = INTEL(63, .pmus = {CORE(16, 3)}), skylake = INTEL(85, .pmus = {CORE(32, 3)}),
    old_skylake = INTEL(85, .pmus = {CORE(32, 3)}, .is_old = true, .real_precision = 1),
    skylake_guest = INTEL(85, .flags = "hypervisor", .pmus = {CORE(0, 0)}),
    filtered_guest = GUEST(.hypervisor = FILTERS_RAW_EVENTS),
    silent_guest = GUEST(.hypervisor = FILTERS_ALL_EVENTS),
    guest_without_stacks = GUEST(.has_lost_branch_stacks = true),
    sapphire_rapids = INTEL(0x8f, .pmus = {{"cpu", 4, NULL, 32, 3, intel_aux_files}}),
    raptor_lake = INTEL(186, HYBRID), panther_lake = INTEL(0xcc, HYBRID),
    alder_lake_n = INTEL(0xbe, .pmus = {CORE(32, 3)}),
    goldmont = INTEL(0x5c, .pmus = {CORE(32, 3)}), future_intel = INTEL(0xfe, HYBRID),
    zen3 =
        AMD(1, .flags = "brs",
            .pmus = {AMD_CORE(16), {"ibs_op", 11, .files = FILES("format/cnt_ctl", "config:19")}}),
    zen4 = AMD(17, .pmus = {AMD_CORE(16),
                            {"ibs_op", 11,
                             .files = FILES("format/cnt_ctl", "config:19", "format/swfilt",
                                            "config2:0")}}),
    neoverse = {.pmus = {ARM_CORE("armv8_pmuv3_0", 9, "0-1"), {"arm_spe_0", 10}}},
    lesser_arm = {.pmus = {{"armv8_pmuv3_0", 9, "0-1", 32, 0, ARM_FILES("event=0x0021")}}},
    big_little = {.pmus = {ARM_CORE("armv9_big", 9, "0"), ARM_CORE("armv9_little", 10, "1")}},
    cloud = AMD(17, .flags = "hypervisor"), debian_user = {.is_unprivileged = true, .paranoid = 3},
    ordinary_user = INTEL(85, .pmus = {CORE(32, 3)}, .is_unprivileged = true, .paranoid = 2),
    debian_container = {.errnum = EPERM, .has_seccomp = true, .paranoid = 3},
    container = {.errnum = EPERM, .has_seccomp = true}, confined = {.errnum = EACCES},
    sandbox = {.errnum = ENOSYS}, locked_out = {.locked_pages = 1};
