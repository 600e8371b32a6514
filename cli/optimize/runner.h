// Runs the user's command, each time after --prepare and with the same standard input. Only the
// first run is shown.
#pragma once

#include "cli/optimize/behaviour.h"
#include "cli/optimize/substitution.h"

typedef struct runner runner;

// Borrows `options`.
fdotap_error *runner_new(const optimize_options *options, runner **ret);
void runner_free(runner *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(runner, runner_free)

// What the first run and the timed ones did. It belongs to the runner.
aspect_array *runner_behaviour(const runner *self);

fdotap_error *runner_record_first(runner *self, fdotap_recording **ret);

// Records another run. `binaries` may be NULL for the original.
fdotap_error *runner_record(runner *self, const substitution *binaries, enum side side,
                            fdotap_recording **ret);

// A run that passes the limit, unless that is 0, is killed and is FDOTAP_ERR_MISMATCH.
fdotap_error *runner_time(runner *self, const substitution *binaries, enum side side,
                          double limit_seconds, double *ret_seconds);
