// The kernel's perf records, from a ring or a file, as events.
#pragma once

#include "collector/events.h"

#include <linux/perf_event.h>

// What decoding needs to know about one perf_event_attr.
struct record_layout {
    uint64_t sample_type, read_format, branch_sample_type, regs_user, regs_intr;
    uint64_t period; // For samples without one; 0 in frequency mode.
    bool sample_id_all;
    bool is_load_event; // Set it for mem-loads and IBS.
    const char *event_name;
};

struct record_layout record_layout_of(const struct perf_event_attr *attr, const char *event_name);

// The id that tells which event wrote a record, or 0. `layout` may be that of any of the events.
uint64_t perf_record_id(const struct record_layout *layout, const void *record, size_t size);

// Emits the record, header included, if it is of a kind that we use. It may be unaligned.
// False if it is damaged.
bool perf_record_decode(const struct record_layout *layout, const void *record, size_t size,
                        struct event_sink *sink);

// False if its branch stack is empty or all zeros.
bool perf_sample_has_branch(const struct sample_event *sample);
