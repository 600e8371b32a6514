#include "collector/lookahead/interpreter/trials.h"

#include "collector/lookahead/interpreter/links.h"
#include "core/clock.h"

// The three trials find the code decoded and most pages copied, so they need less than the first.
#define TRIAL_PART 0.7

void trials_begin(struct trials *trials, const struct run *run) {
    uint64_t now = monotonic_ns(), deadline = run->pages.deadline;
    *trials = (struct trials){
        .time = deadline > now ? (uint64_t)((double)(deadline - now) * TRIAL_PART) : 0};
}

void trials_watch(struct trials *trials, struct run *run, bool depends) {
    if (trials->are_needed)
        return;
    trials->are_needed = depends;
    if (depends)
        run->pages.deadline -= trials->time;
    else
        trials->exact_branches = run_progress(run).branches;
}

void trials_start(struct trials *trials, struct run *run) {
    trials_watch(trials, run, true);
    run->pages.deadline += trials->time;
    trials->start = monotonic_ns();
}

void trials_rewind(struct run *run, const struct link *link) {
    // One more branch shows whether the trial gets as far in the straight code at the end.
    bool ends_at_target = link->branch_count && link->next_ip == link->branches->to;
    run_begin_trial(run, link->branch_count + !ends_at_target);
}

void trials_compare(const struct trials *trials, struct link *link, const struct link *trial) {
    link->trial_time = monotonic_ns() - trials->start;
    if (link_agree(link, trial, trials->exact_branches))
        return;
    bool is_cut_short = trial->stop == STOP_DEADLINE || trial->stop == STOP_ESCAPED;
    link->stop = is_cut_short ? trial->stop : STOP_UNKNOWN_BRANCH;
    link->stop_detail = is_cut_short ? NULL : "rounding mode";
}
