// Makes the command run the new binaries, wherever and however it names the old ones, without
// touching the user's files.
//
// Each run gets a mount namespace of its own, in which the new files are mounted over the old. The
// original runs in such a namespace too, so that both pay for it. Where the system allows none, the
// new files take the place of the old on the command line, in PATH and in LD_LIBRARY_PATH. Either
// way, only a recording can tell whether they ran.
#pragma once

#include "cli/optimize/subjects.h"

enum side { ORIGINAL, OPTIMIZED, SIDES };

typedef struct substitution substitution;

// Fails now, before the command runs, if it is clear that a subject cannot be replaced.
fdotap_error *substitution_check(const GPtrArray *subjects, const char *program, char **command);

// Borrows its arguments. `program` is the file that the command executes.
fdotap_error *substitution_new(const GPtrArray *subjects, const char *program, char **command,
                               substitution **ret);
void substitution_free(substitution *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(substitution, substitution_free)

// The file to execute, then the arguments from argv[0] on, then NULL.
char **substitution_command(const substitution *self, enum side side);

// Sets the environment that commands inherit from fdotap.
void substitution_set_environment(const substitution *self, enum side side);

// Call it in the child, between fork and exec. False, with errno, if it fails.
bool substitution_enter(const substitution *self, enum side side);

// For a recording of the optimized side: names the new binaries where the recorder could not, as it
// cannot look into the namespace of a process that has already ended.
void substitution_identify(const substitution *self, fdotap_recording *recording);

// Checks in such a recording that the new binaries ran.
fdotap_error *substitution_verify(const substitution *self, const fdotap_recording *recording);
