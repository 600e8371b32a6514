// Some processes and their descendants, followed from one look at /proc to the next. A member stays
// one when its parent exits, and a stranger that gets a member's id does not become one.
#pragma once

#include "core/error.h"

#include <sys/types.h>

typedef struct lineage lineage;

lineage *lineage_new(void);
void lineage_free(lineage *family);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lineage, lineage_free)

// Adds the process that had this id at `time`, on CLOCK_MONOTONIC.
void lineage_adopt(lineage *family, pid_t pid, uint64_t time);

// The members (pid_t) that exist now. It reads a file only for processes that it has not seen yet.
GArray *lineage_members(lineage *family);
