// The thread that runs look-ahead without a stop. It tells the pacer of the target's threads, gives
// the pacer's assignments to the holders, and brings their outcomes back.
#pragma once

#include "collector/lookahead/outbox.h"
#include "collector/system/target.h"

typedef struct conductor conductor;

// The arguments must outlive it.
fdotap_error *conductor_start(const struct lookahead_settings *settings,
                              const struct target *watched, outbox *box, snapshots *processes,
                              conductor **ret);

// Closes every event, and leaves the unfinished traces in the outbox.
void conductor_stop(conductor *self);

// Has the budget pay for CPU time that another thread has spent on the traces.
void conductor_add_overhead(conductor *self, uint64_t cpu_time);
