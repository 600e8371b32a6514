// Tells the user what a finished recording lacks, and why.
#pragma once

#include "collector/system/target.h"
#include "core/recording.h"

// What the loop knows about the run, beside the recording.
struct run_facts {
    const struct fdotap_record_options *options;
    uint64_t samples_before_filter;
    bool has_cpu_times;
    struct cpu_times cpu_times; // That the target used during the recording.
    char *closed_program;       // The name of a process that the kernel kept from us, or NULL.
    size_t orphans;             // Descendants that still ran when the target had ended.
};

// Warns of lost samples and, if no binary has any, of the cause.
void shortfall_warn(const fdotap_recording *recording, const struct run_facts *facts);
