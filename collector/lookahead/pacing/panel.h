// Which threads to watch for a while, however many there are. Busy ones are all watched. Of the
// others a random few are, and each stands in for those that are left out.
#pragma once

#include "core/array.h"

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

// Sets each chance, and keeps only the chosen.
void panel_choose(candidate_array *threads, GRand *random);
