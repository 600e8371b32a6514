// The parts of the record command, which optimize uses too.
#pragma once

#include <fdotap/record.h>

#include "cli/cli.h"
#include "core/recording.h"

// cli/record.c

// The argument of --mode. Exits if it is none.
enum fdotap_mode record_parse_mode(struct argp_state *state, const char *text);

// The argument of --overhead, with or without a percent sign. Exits if it is none.
double record_parse_overhead(struct argp_state *state, const char *text, double max);

// cli/record_checks.c

// Fails if a profile cannot be written, or its binary is known and cannot give it. `program` is the
// command's executable, or NULL.
fdotap_error *record_check_outputs(const fdotap_converter *converter,
                                   const struct fdotap_record_options *options,
                                   const char *program);

// cli/record_signals.c

// From now on Ctrl-C, SIGTERM and SIGHUP trigger the stopper, which lives as long as the process.
// It also raises the limit on open files. A forked command gets the dispositions and limits that we
// were started with.
fdotap_error *record_signals_catch(fdotap_stopper **ret);

// Restores those three signals and the limit, and returns the signal that came, or 0.
int record_signals_release(void);

// The command's exit status, as a shell gives it. One that Ctrl-C has reached too is waited for.
// Any other that still runs is left running, and counts as 0.
int record_command_status(struct fdotap_record_result result);

// cli/record_summary.c

// Gives the verdict, and says what was captured and where it is. `converter` tells which binary and
// which profiles were asked for.
void record_summarize(const fdotap_recording *recording,
                      const struct fdotap_record_options *options,
                      const fdotap_converter *converter);
