#include "collector/lookahead/holding/weights.h"

void trace_weigh(struct trace *trace, uint64_t cpu_time, uint64_t work, uint32_t access_period) {
    struct sample_event *sample = &trace->event.sample;
    double speed = (double)(WORK_PER_BRANCH * sample->branch_count) / (double)MAX(work, 1);
    sample->cpu_time = cpu_time;
    sample->period = MAX((uint64_t)((double)cpu_time * speed), 1);
    // A string instruction is one instruction, but takes as long as its many accesses.
    work = MAX(work, 2 * sample->access_count * access_period);
    double repeats = (double)cpu_time * WORK_PER_NS / (double)MAX(work, 1);
    sample->access_weight = (uint64_t)(access_period * MAX(repeats, 1));
}
