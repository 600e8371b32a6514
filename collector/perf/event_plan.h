// Chooses the events to sample on this CPU: one for each kind of core.
#pragma once

#include "collector/perf/event_set.h"

DEFINE_ARRAY(request_array, struct event_request);

typedef struct event_plan {
    GPtrArray *cores; // pmu.
    request_array *requests;
    const char *left_out; // A kind of core that lacks the user's event, or NULL.
} event_plan;

struct event_plan event_plan_start(void);
void event_plan_clear(struct event_plan *plan);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(event_plan, event_plan_clear)

// Adds requests to the plan, or says why this machine has no such event. Those for branches
// and cycles take the user's event in place of their own.
typedef fdotap_error *event_planner(const struct fdotap_record_options *options,
                                    struct event_plan *plan);

event_planner plan_taken_branches, plan_cycles_with_branches, plan_cycles, plan_clock, plan_loads;
