#include "cli/optimize/training.h"

#include "core/log.h"
#include "report/verdict.h"

#define MAX_RUNS 50
// How long a profile may take to get beyond thin, and then to get good.
#define THIN_SECONDS 60
#define THIN_RUNS 3 // So many are tried however long they take.
#define FAIR_SECONDS 5
// A binary that has none of so many samples does not run.
#define TELLING_SAMPLES 200

static bool wants_more(const fdotap_recording *recording, const struct recorded_binary *binary,
                       unsigned runs) {
    double seconds = (double)recording_counter(recording, COUNTER_DURATION) / 1e9;
    if (runs >= MAX_RUNS || (!binary && fdotap_recording_samples(recording) >= TELLING_SAMPLES))
        return false;
    struct verdict verdict = binary ? verdict_of(recording, binary) : (struct verdict){0};
    if (verdict.level <= EVIDENCE_THIN)
        return seconds < THIN_SECONDS || runs < THIN_RUNS;
    return verdict.level == EVIDENCE_FAIR && verdict.length_factor > 1 && seconds < FAIR_SECONDS;
}

// Until there are subjects, the busiest binary stands for them.
static const struct recorded_binary *binary_to_judge(const fdotap_recording *recording,
                                                     const GPtrArray *subjects) {
    if (subjects)
        return subjects_busiest(subjects, recording);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    return binaries->len ? binaries->pdata[0] : NULL;
}

static fdotap_error *record_enough(runner *command, const GPtrArray *subjects,
                                   fdotap_recording *recording, unsigned *runs) {
    for (; wants_more(recording, binary_to_judge(recording, subjects), *runs); ++*runs) {
        log_progress("recording: run %u", *runs + 1);
        g_autoptr(fdotap_recording) run = NULL;
        TRY(runner_record(command, NULL, ORIGINAL, &run));
        TRY(fdotap_recording_merge(recording, run, 1));
    }
    return NULL;
}

fdotap_error *train(const optimize_options *options, runner *command, GPtrArray *subjects,
                    fdotap_recording **ret, unsigned *ret_runs) {
    TRY(runner_record_first(command, ret));
    *ret_runs = 1;
    bool may_repeat = !options->skips_comparison;
    if (may_repeat)
        TRY(record_enough(command, options->binaries->len ? subjects : NULL, *ret, ret_runs));
    TRY(subjects_choose(options, *ret, subjects));
    if (may_repeat)
        TRY(record_enough(command, subjects, *ret, ret_runs));
    if (*ret_runs > 1)
        log_info("one run gave too little, so the command was recorded %u times", *ret_runs);
    struct verdict verdict = verdict_of(*ret, subjects_busiest(subjects, *ret));
    if (verdict.level <= EVIDENCE_THIN)
        verdict_log(&verdict);
    return NULL;
}
