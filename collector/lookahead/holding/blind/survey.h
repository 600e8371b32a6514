// The blind stop's look at /proc. It reports processes to the loop as they come, change and go.
#pragma once

#include "collector/lookahead/outbox.h"
#include "collector/system/target.h"

typedef struct survey survey;

// The arguments must outlive it.
survey *survey_new(const struct target *watched, outbox *box, snapshots *processes);
void survey_free(survey *self);

struct survey_result {
    uint64_t cpu_time; // That the wanted threads have run since the last survey.
    pid_t pid, tid;    // One of those that are runnable, at random; or 0.
};

struct survey_result survey_take(survey *self);
