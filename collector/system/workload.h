// What the host shows of the pod, container or systemd unit that a process belongs to.
//
// The process's cgroup gives the ids. The names come from files that the kubelet and Docker keep on
// the host. Nothing is asked of an API server, and nothing is read that a container could write.
// Any thread may call these.
#pragma once

#include <fdotap/record.h>

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

// The text of /proc/PID/cgroup, or NULL if the process has gone.
char *workload_cgroups(pid_t pid);

// Adds the labels that the set lacks, for a process with those cgroups. `host_root` may be NULL.
// Returns false if a name is missing that the host may still come to show.
bool workload_add_labels(char **labels, const char *cgroups, const char *host_root);

// Whether the options' selector matches the process's labels, the given ones included.
bool workload_is_selected(const struct fdotap_record_options *options, pid_t pid);

// A pod's name, less the suffixes that its controllers have generated.
char *workload_of_pod(const char *pod);
