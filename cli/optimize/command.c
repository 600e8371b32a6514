// fdotap optimize: record, run llvm-bolt, compare. Whatever can fail is checked before the command
// first runs, and a new binary gets its name only once it has behaved like the old one.
#include "cli/cli.h"

#include "cli/llvm_bolt.h"
#include "cli/optimize/cleanup.h"
#include "cli/optimize/delivery.h"
#include "cli/optimize/measuring.h"
#include "cli/optimize/rewrite.h"
#include "cli/optimize/summary.h"
#include "cli/optimize/training.h"
#include "collector/system/target.h"
#include "core/log.h"

#include <signal.h>

struct job {
    optimize_options *options;
    const char *program; // The file that the command executes.
    const char *llvm_bolt;
    GPtrArray *subjects;
    runner *command;
    fdotap_recording *training;
    unsigned recorded_runs;
};

static fdotap_error *conclude(const struct job *job, const struct outcome *outcome) {
    json_auto_t *summary = NULL;
    TRY(summary_make(outcome, &summary));
    bool is_slower = outcome->timing && outcome->timing->pace == PACE_SLOWER;
    if (!is_slower)
        TRY(delivery_finish(job->options, job->subjects));
    messages_clear_progress();
    if (job->options->as_json)
        print_json(json_incref(summary));
    else
        summary_print(summary);
    fflush(stdout);
    if (!is_slower)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_MISMATCH,
                  "the optimized binary was slower in two series of runs, and was not written"),
        "keep the original, or try other --bolt-flags; --no-compare writes it regardless");
}

static fdotap_error *compare_and_conclude(const struct job *job) {
    struct outcome outcome = {
        .subjects = job->subjects,
        .recorded_runs = job->recorded_runs,
        .training = job->training,
        .recordings = {[ORIGINAL] = job->training},
    };
    if (job->options->skips_comparison)
        return conclude(job, &outcome);
    g_autoptr(substitution) binaries = NULL;
    TRY(substitution_new(job->subjects, job->program, job->options->command, &binaries));
    struct comparison_request request = {
        .command = job->command,
        .binaries = binaries,
        .rounds = job->options->runs,
    };
    struct timing timing;
    TRY(compare(&request, &timing));
    struct measuring_request measuring = {
        .command = job->command,
        .binaries = binaries,
        .subjects = job->subjects,
        .training = job->training,
        .training_runs = job->recorded_runs,
    };
    fdotap_recording *recordings[SIDES];
    fdotap_error *err = measure_sides(&measuring, recordings);
    g_autoptr(fdotap_recording) before = recordings[ORIGINAL];
    g_autoptr(fdotap_recording) after = recordings[OPTIMIZED];
    TRY(err);
    outcome.recordings[ORIGINAL] = before;
    outcome.recordings[OPTIMIZED] = after;
    outcome.timing = &timing;
    outcome.behaviour = runner_behaviour(job->command);
    return conclude(job, &outcome);
}

static fdotap_error *rewrite_and_compare(const struct job *job) {
    struct rewriter rewriter = {.options = job->options, .llvm_bolt = job->llvm_bolt};
    TRY(delivery_stage(job->options, job->program, job->subjects, &rewriter.scratch));
    for (size_t i = 0; i < job->subjects->len; i++)
        TRY(rewrite(&rewriter, job->training, job->subjects->pdata[i]));
    // The recorder keeps a copy of a binary that is not at its path, as the new ones are not.
    job->options->record.cache_directory = rewriter.scratch;
    return compare_and_conclude(job);
}

static fdotap_error *optimize(optimize_options *options) {
    g_autoptr(launch) start = NULL;
    g_autoptr(GPtrArray) subjects = NULL;
    g_autofree char *llvm_bolt = NULL;
    TRY(launch_new(options->command[0], &start));
    TRY(subjects_open(options, start->program, &subjects));
    TRY(delivery_check(options, start->program, subjects));
    TRY(llvm_bolt_find(&llvm_bolt));
    if (!options->skips_comparison) {
        TRY(substitution_check(subjects, start->program, options->command));
        log_info("the command will run several times, to compare old and new; with --no-compare "
                 "it runs once");
    }

    g_autoptr(runner) command = NULL;
    g_autoptr(fdotap_recording) training = NULL;
    unsigned recorded_runs;
    TRY(runner_new(options, &command));
    TRY(train(options, command, subjects, &training, &recorded_runs));
    if (!options->skips_comparison) // The recording may have added subjects.
        TRY(substitution_check(subjects, start->program, options->command));
    struct job job = {
        .options = options,
        .program = start->program,
        .llvm_bolt = llvm_bolt,
        .subjects = subjects,
        .command = command,
        .training = training,
        .recorded_runs = recorded_runs,
    };
    fdotap_error *err = rewrite_and_compare(&job);
    if (err)
        delivery_keep_profiles(options, subjects);
    return err;
}

fdotap_error *command_optimize(int argc, char **argv, int *ret_status) {
    g_autoptr(optimize_options) options = optimize_options_parse(argc, argv);
    signal(SIGCHLD, SIG_DFL); // Were it ignored, the exit statuses of the runs would be gone.
    fdotap_error *err = optimize(options);
    cleanup_run();
    return err;
}
