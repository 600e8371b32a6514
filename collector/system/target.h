// What a recording watches: a command that we start, running processes, a cgroup or the machine.
//
// A command is forked first and waits before its exec, so that sources can open on it, and another
// be tried if one fails, before its first instruction runs.
#pragma once

#include <fdotap/record.h>

#include "collector/system/procfs.h"
#include "core/error.h"

#include <stdatomic.h>
#include <sys/types.h>

// What a command starts with. Sources may add to it before the fork.
struct launch {
    char *program;      // The file that will be executed.
    char **environment; // Change it with g_environ_setenv.
};

fdotap_error *launch_new(const char *command, struct launch **ret);
void launch_free(struct launch *start);
typedef struct launch launch;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(launch, launch_free)

enum target_kind { TARGET_COMMAND, TARGET_PROCESSES, TARGET_CGROUP, TARGET_MACHINE };

typedef struct target {
    enum target_kind kind;
    GArray *pids;           // pid_t: the command, or the processes that were named. Else empty.
    atomic_bool is_waiting; // The command has not been let go yet: it is still a copy of us.
    int cgroup_fd;          // The cgroup's directory, or -1.
    struct target_private *private;
} target;

// `start` is NULL unless the options name a command.
fdotap_error *target_open(const struct fdotap_record_options *options, const struct launch *start,
                          target **ret);

// Lets a waiting command exec, and reports if it cannot. Does nothing for other targets.
fdotap_error *target_release(target *watched);

// Appends descriptors (int) that become readable when target_has_ended may have changed.
void target_descriptors(const target *watched, GArray *descriptors);

// Whether the command, or every process that was named, has exited. It reaps nothing.
bool target_has_ended(target *watched);

// The CPU time so far of the command or the named processes, with their descendants. False if it
// cannot be known: for other targets, and once one of those processes has been reaped.
bool target_cpu_times(const target *watched, struct cpu_times *ret);

// Reaps a command that has ended. Call it only once no source is tracing.
void target_result(target *watched, struct fdotap_record_result *result);

// A command that still waits exits without running. One that runs is left alone.
void target_free(target *watched);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(target, target_free)

// Tells of a descendant that was born at `time`, so that it still belongs if its parent exits.
void target_adopt(const target *watched, pid_t pid, uint64_t time);

// The processes (pid_t) that belong to the target now, descendants included, but never ourselves.
// Any thread may call this and target_adopt.
GArray *target_processes(const target *watched);
