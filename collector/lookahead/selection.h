// Which processes look-ahead may hold: those that the filters name, and never ourselves.
//
// It learns names and mappings from events, which may come twice and out of order, so each fact
// keeps its time and the latest wins. Any thread may call these.
#pragma once

#include "collector/events.h"

#include <sys/types.h>

struct selection;

// Each list of shell patterns is borrowed and ends in NULL, or is NULL for all.
struct selection *selection_new(const char *const *commands, const char *const *binaries);
void selection_free(struct selection *selection);

bool selection_has_filters(const struct selection *selection);

void selection_observe(struct selection *selection, const struct event *event);

// Whether the process has a matching name, and code of a matching binary.
bool selection_includes(struct selection *selection, pid_t pid);

// Drops what it knows of processes that have exited.
void selection_forget_ended(struct selection *selection);
