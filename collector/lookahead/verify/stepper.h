// Single-steps a thread that is in a ptrace stop, to see whether it does what a link foresaw.
#pragma once

#include "collector/lookahead/interpreter/links.h"

enum stepping {
    STEPPING_AGREES,
    STEPPING_DIFFERS,
    STEPPING_INTERRUPTED, // By a signal, or by what stepping itself does to an exclusive pair.
    STEPPING_ENDED,       // The thread has exited, and has been waited for.
};

// One for each link.
struct stepper {
    pid_t tid;
    uint64_t ip, steps;
    enum stepping state;
    int signal;           // One that the thread must still get.
    char difference[128]; // In words.
};

// These do nothing once the state is not STEPPING_AGREES, and say whether it still is.

// Runs one instruction, with all its repetitions.
bool stepper_step(struct stepper *stepper);

// Steps through the link's branches, which must pass the meeting's address as often as it says.
bool stepper_follow(struct stepper *stepper, const struct link *link, struct meeting meeting);

// The thread must come to the meeting without a branch, unless it is in the vDSO or at a fork.
bool stepper_arrive(struct stepper *stepper, const struct link *link, struct meeting meeting);
