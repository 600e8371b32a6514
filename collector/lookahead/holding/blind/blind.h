// Look-ahead for when perf events are denied. All that it knows comes from /proc: which processes
// there are, what they have mapped, how long each thread has run, and whether it is runnable. It
// stops a runnable thread with ptrace and takes one link. /proc does not say whether the thread is
// in user code, so a stop may land in a system call.
#pragma once

#include "collector/lookahead/outbox.h"
#include "collector/system/target.h"

typedef struct blind_holder blind_holder;

// The arguments must outlive it.
fdotap_error *blind_holder_start(const struct lookahead_settings *settings,
                                 const struct target *watched, outbox *box, snapshots *processes,
                                 blind_holder **ret);
void blind_holder_stop(blind_holder *self);
