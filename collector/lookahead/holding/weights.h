// What a trace stands for.
//
// Traces start at moments of CPU time, so slow code starts more of them than its count deserves. It
// would cancel out if each trace covered the same native time: a branch is then in the traces of
// all moments in that much time before it, however fast the code runs. So a trace's length is set
// in work, the interpreter's estimate of native time, and each unit of work weighs the same.
#pragma once

#include "collector/lookahead/outbox.h"

// Sets the sample's weights. It covers `cpu_time`, and its links have `work` in all.
void trace_weigh(struct trace *trace, uint64_t cpu_time, uint64_t work, uint32_t access_period);
