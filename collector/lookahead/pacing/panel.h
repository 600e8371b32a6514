// Which threads to watch for a while, however many there are. Busy ones are all watched. Of the
// others a random few are, and each stands in for those that are left out.
//
// Starting to watch a thread costs a good part of a trace, so the choice changes seldom.
#pragma once

#include "core/array.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// A thread that uses this part of a CPU is busy.
#define BUSY_USAGE 0.1

struct candidate {
    pid_t pid, tid;
    double usage;  // Its recent part of a CPU.
    double chance; // With which it was chosen.
};
DEFINE_ARRAY(candidate_array, struct candidate);

typedef struct panel panel;

panel *panel_new(GRand *random);
void panel_free(panel *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(panel, panel_free)

// Sets each chance, and keeps only the chosen. `earned` is the budget's.
void panel_choose(panel *self, candidate_array *threads, double earned);
