// What a trace stands for.
//
// Traces start at moments of CPU time, so slow code starts more of them than its count deserves.
// Within one trace that cancels out, but not between phases that outlast a trace. So each trace is
// weighed by how fast the thread takes branches there, as far as the interpreter can estimate it.
#pragma once

#include "collector/lookahead/outbox.h"

// The native time of some links, in units of an instruction that hits the cache.
uint64_t link_work(const struct link *link);

// Sets the sample's weights. It covers `cpu_time`, and its links have `work` in all.
void trace_weigh(struct trace *trace, uint64_t cpu_time, uint64_t work, uint32_t access_period);
