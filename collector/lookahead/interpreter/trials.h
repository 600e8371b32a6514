// A sample does not say how the thread rounds, nor whether it flushes tiny numbers to zero. So a
// link assumes one setting, and the CPU's status flags tell whether any result depended on it. If
// one did, the link is run again under each other setting, and cut where they part.
#pragma once

#include "collector/lookahead/interpreter/run.h"

struct trials {
    bool are_needed;       // A result has depended on the setting.
    size_t exact_branches; // Those that came before any such result.
    uint64_t time;         // The part of the pause that is kept for the trials.
    uint64_t start;        // When they began.
};

void trials_begin(struct trials *trials, const struct run *run);

// At each checkpoint of the first run. `depends` is what the status flags say so far.
void trials_watch(struct trials *trials, struct run *run, bool depends);

// After a first run that depended on the setting.
void trials_start(struct trials *trials, struct run *run);

// Before each trial, and after it: `link` is cut to what it has in common with `trial`.
void trials_rewind(struct run *run, const struct link *link);
void trials_compare(const struct trials *trials, struct link *link, const struct link *trial);
