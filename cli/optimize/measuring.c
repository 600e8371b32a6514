#include "cli/optimize/measuring.h"

#include "core/log.h"
#include "core/statistics.h"
#include "report/layout.h"

#include <math.h>

// A side is done when the 95% confidence interval of its rate is this narrow, on each side of it.
#define WANTED_MARGIN 0.015
#define MIN_RUNS 3
#define MAX_RUNS 200
#define BUDGET_SECONDS 15

DEFINE_ARRAY(rate_array, double);

static bool is_precise(const rate_array *rates) {
    if (rates->count < MIN_RUNS)
        return false;
    struct interval rate = mean_interval(rates->items, rates->count);
    return rate.high - rate.mean <= WANTED_MARGIN * rate.mean;
}

static bool wants_more(const struct measuring_request *request, enum side side,
                       const fdotap_recording *total, const rate_array *rates, unsigned runs) {
    // Without branches there is no rate, and the recording only shows which binary ran.
    if (request->training->modes == RECORDED_TIMER)
        return side == OPTIMIZED && runs < request->training_runs;
    double seconds = (double)recording_counter(total, COUNTER_DURATION) / 1e9;
    return seconds < BUDGET_SECONDS && runs < MAX_RUNS && !is_precise(rates);
}

static fdotap_error *measure_side(const struct measuring_request *request, enum side side,
                                  fdotap_recording *total) {
    g_autoptr(GPtrArray) files = subjects_new_files(request->subjects);
    g_autoptr(rate_array) rates = rate_array_new();
    for (unsigned runs = 0; wants_more(request, side, total, rates, runs); runs++) {
        log_progress("recording the %s binary: run %u", side == ORIGINAL ? "old" : "new", runs + 1);
        g_autoptr(fdotap_recording) run = NULL;
        g_autoptr(layout) measured = NULL;
        TRY(runner_record(request->command, request->binaries, side, &run));
        if (side == OPTIMIZED)
            substitution_identify(request->binaries, run);
        TRY(fdotap_recording_merge(total, run, 1));
        TRY(layout_measure(run, files, &measured));
        if (!isnan(layout_taken_branches(measured)))
            rate_array_append(rates, layout_taken_branches(measured));
    }
    return NULL;
}

fdotap_error *measure_sides(const struct measuring_request *request, fdotap_recording *ret[SIDES]) {
    ret[ORIGINAL] = fdotap_recording_new();
    ret[OPTIMIZED] = fdotap_recording_new();
    TRY(measure_side(request, OPTIMIZED, ret[OPTIMIZED]));
    TRY(substitution_verify(request->binaries, ret[OPTIMIZED]));
    TRY(fdotap_recording_merge(ret[ORIGINAL], request->training, 1));
    return measure_side(request, ORIGINAL, ret[ORIGINAL]);
}
