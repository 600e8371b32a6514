// What the record loop finds out about a run beside its samples, to explain why some are missing.
#pragma once

#include "collector/system/target.h"

struct run_facts {
    const struct fdotap_record_options *options;
    uint64_t samples_before_filter;
    bool has_cpu_times;
    struct cpu_times cpu_times; // That the target used during the recording.
    char *closed_program;       // The name of a process that the kernel kept from us, or NULL.
    size_t orphans;             // Descendants that still ran when the target had ended.

    struct cpu_times first_cpu_times;
    uint64_t next_look;
    bool was_denied; // Look-ahead has been denied a thread since the last look.
};

// `options` must outlive the facts.
void run_facts_begin(struct run_facts *facts, const struct fdotap_record_options *options,
                     const target *watched);
void run_facts_end(struct run_facts *facts, target *watched);
void run_facts_deinit(struct run_facts *facts);

// Takes each event as it comes from a source.
void run_facts_take(struct run_facts *facts, const struct event *event);

// Warns of the first such program. Accepts NULL.
void run_facts_note_closed_program(struct run_facts *facts, const char *name);

// Whether a command has given no sample so far, for no known reason.
bool run_facts_suspect_closed_program(const struct run_facts *facts, const target *watched);

// For look-ahead, which gets no event to tell which process is closed to us. Calls that follow each
// other closely do nothing.
void run_facts_look_for_closed_program(struct run_facts *facts, const target *watched);
