#include "collector/lookahead/pacing/budget.h"

#include <glib.h>
#include <math.h>

// Of the share. The rest is a margin for what the costs miss.
#define SPENT_PART 0.95
#define MEMORY 8.0 // The running means cover about so many moments.
#define FIRST_COST_NS 50e3
#define FIRST_WORK 4000.0
#define LEAST_TRACE_COST_NS 600e3
// A trace is long enough to be worth starting, and for its first links to warm the caches.
#define COST_PER_FIXED_COST 8.0
#define PAUSES_PER_TRACE 1.2
// Traces of all but the densest code end by their work, and not at the greatest depth.
#define DENSE_WORK_PER_BRANCH 6.0
#define SHORTEST_TRACE 8192.0
#define TRACES_PER_EARNINGS 10.0
// A trace pays at most this many times its own cost in overhead. So looking after an idle program
// does not use up the little that it earns.
#define MOST_OVERHEAD 4.0
#define MOST_UNASSIGNED_NS 50e6

void budget_init(struct budget *budget, const struct lookahead_settings *settings) {
    *budget = (struct budget){
        .settings = settings,
        .threads = 1,
        .typical = {.nanoseconds = FIRST_COST_NS, .tracing = FIRST_COST_NS, .work = FIRST_WORK},
    };
}

static const struct costs *costs_of(const struct budget *budget, const struct costs *own) {
    return own->nanoseconds ? own : &budget->typical;
}

// A debt of this much doubles the interval. It grows with the threads, because each has a trace to
// come at the old interval, and a quicker answer would only make the balance swing.
static double balance_scale(const struct budget *budget) {
    double traces = MAX(budget->threads / 3, 4);
    return MAX(traces * budget->typical.nanoseconds, MIN(budget->earned / 64, 100e6));
}

uint64_t budget_interval(const struct budget *budget, const struct costs *own) {
    double pressure = exp2(CLAMP(-budget->balance / balance_scale(budget), -1, 4));
    double share = budget->settings->share * SPENT_PART;
    // A thread's first trace comes before it is earned, which many threads cannot afford.
    double cost =
        budget->earned ? costs_of(budget, own)->nanoseconds : FIRST_COST_NS * budget->threads;
    return (uint64_t)(cost / share * pressure);
}

uint64_t budget_trace_cost(const struct budget *budget, const struct costs *own) {
    double worthwhile = costs_of(budget, own)->fixed * COST_PER_FIXED_COST;
    double cost = MAX(worthwhile, (double)budget->settings->max_pause * PAUSES_PER_TRACE);
    cost = MIN(cost, MAX(budget->earned / TRACES_PER_EARNINGS, LEAST_TRACE_COST_NS));
    return MIN((uint64_t)cost, budget->settings->longest_cost);
}

uint64_t budget_trace_length(const struct budget *budget, const struct costs *own) {
    const struct costs *costs = costs_of(budget, own);
    double length = (double)budget_trace_cost(budget, own) * costs->work / costs->tracing;
    return (uint64_t)MIN(MAX(length, SHORTEST_TRACE),
                         budget->settings->depth * DENSE_WORK_PER_BRANCH);
}

void budget_add_overhead(struct budget *budget, uint64_t cost) {
    budget->unassigned = MIN(budget->unassigned + (double)cost, MOST_UNASSIGNED_NS);
}

static void approach(double *mean, double value) {
    *mean += (value - *mean) / MEMORY;
}

static void learn(struct costs *costs, double whole, const struct spending *spent) {
    approach(&costs->nanoseconds, whole);
    costs->pending += whole - (spent->traces ? (double)spent->cost : 0);
    if (!spent->traces)
        return;
    approach(&costs->fixed, costs->pending / spent->traces);
    approach(&costs->tracing, (double)spent->cost);
    approach(&costs->work, (double)spent->work);
    costs->pending = 0;
}

uint64_t budget_settle(struct budget *budget, struct costs *own, uint64_t cpu_time,
                       const struct spending *spent) {
    uint64_t cost = spent->cost;
    double overhead = MIN(budget->unassigned, MOST_OVERHEAD * (double)cost);
    double whole = (double)cost + overhead;
    budget->unassigned -= overhead;
    *own = *costs_of(budget, own);
    learn(own, whole, spent);
    learn(&budget->typical, whole, spent);

    double earnings = (double)cpu_time * budget->settings->share * SPENT_PART;
    budget->earned += earnings;
    budget->balance = MIN(budget->balance + earnings - whole, balance_scale(budget));
    return (uint64_t)whole;
}
