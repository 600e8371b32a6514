#include "cli/optimize/comparison.h"

#include "core/log.h"

#include <math.h>

// The number of rounds is fixed after the first. Going on until a difference shows would find
// differences that are not there.
#define BUDGET_SECONDS 10
#define MIN_ROUNDS 5
#define MAX_ROUNDS 100
// The new binary hangs if it takes this many times as long as the original, and this much more.
#define HANG_FACTOR 10
#define HANG_SECONDS 10

DEFINE_ARRAY(number_array, double);

static fdotap_error *time_rounds(const struct comparison_request *request, struct timing *ret) {
    g_autoptr(number_array) log_ratios = number_array_new();
    double log_sums[SIDES] = {0};
    double longest = 0;
    unsigned rounds = request->rounds ?: MIN_ROUNDS;
    for (unsigned round = 0; round < rounds; round++) {
        log_progress("comparing: round %u of %u", round + 1, rounds);
        double seconds[SIDES] = {0};
        for (unsigned turn = 0; turn < SIDES; turn++) {
            enum side side = (turn + round) % SIDES; // Each goes first in every other round.
            double limit = side == OPTIMIZED ? HANG_FACTOR * longest + HANG_SECONDS : 0;
            TRY(runner_time(request->command, request->binaries, side, limit, &seconds[side]));
            log_sums[side] += log(seconds[side]);
            longest = MAX(longest, seconds[ORIGINAL]);
        }
        number_array_append(log_ratios, log(seconds[OPTIMIZED] / seconds[ORIGINAL]));
        if (round == 0 && !request->rounds)
            rounds = CLAMP(BUDGET_SECONDS / (SIDES * longest), MIN_ROUNDS, MAX_ROUNDS);
    }
    struct interval change = mean_interval(log_ratios->items, rounds);
    *ret = (struct timing){
        .rounds = rounds,
        .seconds = {exp(log_sums[ORIGINAL] / rounds), exp(log_sums[OPTIMIZED] / rounds)},
        .change = {.low = expm1(change.low),
                   .mean = expm1(change.mean),
                   .high = expm1(change.high)},
        .pace = change.high < 0  ? PACE_FASTER
                : change.low > 0 ? PACE_SLOWER
                                 : PACE_WITHIN_NOISE,
    };
    return NULL;
}

static fdotap_error *time_and_judge(const struct comparison_request *request, struct timing *ret) {
    TRY(time_rounds(request, ret));
    // One series in forty shows that by chance, which is too often to fail a build on.
    if (ret->pace == PACE_SLOWER) {
        log_info("the new binary seems slower; measuring again");
        TRY(time_rounds(request, ret));
    }
    return behaviour_judge(runner_behaviour(request->command));
}

fdotap_error *compare(const struct comparison_request *request, struct timing *ret) {
    fdotap_error *err = time_and_judge(request, ret);
    if (err && err->code == FDOTAP_ERR_MISMATCH)
        error_with_hint(err, "nothing was written; if the difference is harmless, as a printed "
                             "date is, give --no-compare");
    return err;
}
