// How long the log of switches stays open and closed, so that it keeps to its part of the budget.
#pragma once

#include <stdbool.h>

// What was measured. Times are in nanoseconds.
struct demand {
    double stretch;   // How long a thread runs at a time, on average.
    double busy_cpus; // How many the threads keep busy.
    double opening;   // Our CPU time to close the log and open it again.
    bool detaches;    // Closing takes all perf events off the threads, and not just the log.
};

struct schedule {
    double window, gap; // The gap is 0 if the log stays open, and else an average.
    double share;       // What is left for pauses, and for the log while it is open.
    double switch_cost; // What the open log costs a thread each time it runs.
};

// `share` is the budget, as a fraction of CPU time.
struct schedule schedule_for(double share, const struct demand *demand);
