#include "collector/lookahead/schedule.h"

#include <glib.h>

// This much of the share is kept whatever the rest comes to, or a busy server would get no profile.
#define KEPT_PART (1.0 / 3)
// A log that takes no more of the share than this stays open.
#define BEARABLE_PART 0.45
#define OPENING_PART (1.0 / 4)
#define LEAST_OPEN_PART (1.0 / 50)
#define SHORTEST_WINDOW_NS 20e6
#define LONGEST_WINDOW_NS 250e6

struct way_of_closing {
    // What a thread pays each time it runs, on a virtual machine: always, and on top in a window.
    double standing_ns, open_ns;
    double log_part; // Of the share.
    // A window spends the budget of the gap before it. With its length, this limit on its overhead
    // bounds the requests that queue up meanwhile.
    double greatest_burst;
};

// The log has records to write and a timer to move. But any event, even a disabled one, is switched
// with its thread, and only threads that inherited the same events get a short cut. A thread that
// has had events keeps an empty context.
static const struct way_of_closing disabling = {1000, 3000, 1.0 / 3, 1};
static const struct way_of_closing detaching = {500, 7000, 1.0 / 5, 0.2};

struct schedule schedule_for(double share, const struct demand *demand) {
    const struct way_of_closing *way = demand->detaches ? &detaching : &disabling;
    double stretch = MAX(demand->stretch, 1), cost = way->open_ns / stretch;
    struct schedule plan = {
        .share = MAX(share - way->standing_ns / stretch, share * KEPT_PART),
        .switch_cost = way->open_ns,
    };
    if (cost <= plan.share * BEARABLE_PART)
        return plan;

    double open_part = MAX(plan.share * way->log_part / cost, LEAST_OPEN_PART);
    // Our work counts against at least one whole CPU, and meanwhile half the events are open.
    double opening = demand->opening * (1 / MAX(demand->busy_cpus, 1) + cost / 2);
    double period = MAX(opening / (plan.share * OPENING_PART), SHORTEST_WINDOW_NS / open_part);
    plan.window = MIN(period * open_part, LONGEST_WINDOW_NS);
    plan.gap = period - plan.window;
    plan.share =
        MIN(plan.share - opening / period, MAX(share, way->greatest_burst) * plan.window / period);
    return plan;
}
