// Hears at once of new threads and processes, which may be gone before the next census.
//
// That takes an inherited perf event for each CPU, which costs a thread a little each time it runs.
// A command, a cgroup and the machine have them from the start. A running process gets them only
// when it has been seen to make a thread or a child.
//
// Under a filter it also hears of what could make a process wanted: a new name, or new code.
#pragma once

#include "collector/lookahead/settings.h"
#include "collector/system/target.h"

#include <poll.h>

struct birth {
    enum { BIRTH_NEW, BIRTH_CHANGED, BIRTH_EXITED } kind;
    pid_t pid, tid;
    uint64_t time;
};

typedef struct births births;

// `watched` must outlive it.
fdotap_error *births_new(const struct target *watched, const struct lookahead_settings *settings,
                         births **ret);
void births_free(births *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(births, births_free)

// Does nothing if the process is watched already, or if that would take too many descriptors.
void births_watch_process(births *self, pid_t pid);

// Call it now and then, for CPUs that come and go.
void births_follow_cpus(births *self);

// Appends struct pollfd.
void births_descriptors(const births *self, GArray *polled);

// Fills `ret` with the next record, in order for each CPU. False if there is none.
bool births_next(births *self, struct birth *ret);
