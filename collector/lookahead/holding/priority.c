#include "collector/lookahead/holding/priority.h"

#include <sched.h>
#include <stdint.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

// Shorter than any default slice.
#define SHORT_SLICE_NS 500000

bool priority_raise(void) {
    if (sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK,
                           &(struct sched_param){.sched_priority = 1}) == 0)
        return true;
    priority_shorten_slice();
    return false;
}

void priority_shorten_slice(void) {
    // The kernel's struct sched_attr, which glibc declares only from 2.41 on.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {
        .size = sizeof attributes,
        .policy = SCHED_OTHER,
        .nice = getpriority(PRIO_PROCESS, 0),
        .runtime = SHORT_SLICE_NS,
    };
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool priority_pin(int cpu) {
    cpu_set_t *set = CPU_ALLOC(cpu + 1);
    size_t size = CPU_ALLOC_SIZE(cpu + 1);
    CPU_ZERO_S(size, set);
    CPU_SET_S(cpu, size, set);
    bool is_pinned = sched_setaffinity(0, size, set) == 0;
    CPU_FREE(set);
    return is_pinned;
}
