// A live source of events. The record loop runs one source for the mode (hardware, look-ahead or
// timer) and any that the options add (loads, heap), and calls each from its one thread:
//
//   create -> [the command is forked] -> open -> [it execs] -> drain ... -> stop -> destroy
//
// `destroy` may follow any step. The sideband source reports processes and mappings, those that
// exist already too, so most sources emit only their samples and counters. Events carry
// CLOCK_MONOTONIC times and need not be in order, but each must be emitted by the second drain
// after its time.
#pragma once

#include "collector/events.h"

#include <fdotap/record.h>

// See system/target.h.
struct launch;
struct target;

// Embed it as the first member of the source's own struct. The loop sets and frees the members
// that it is said to, after `create` and before `destroy`.
struct source {
    const struct source_type *type; // Set by the loop.
    // Of int, and made by the loop. `open` appends those whose input calls for a drain.
    GArray *descriptors;
    char *summary; // Set by `open`, freed by the loop: how it samples, such as "cycles at 4 kHz".
    // Set by `create` if the source emits snapshots of processes itself, and needs no sideband.
    // Its events then come in order.
    bool reports_processes;
    // Set by `open` if its descriptors announce all that is urgent, so that drains may be rarer.
    bool is_patient;
    // Set by `drain` on finding that the source cannot work after all; the loop takes it, stops the
    // source and, in auto mode, goes on with the next.
    fdotap_error *failure;
};

struct source_type {
    const char *name;

    // `options` outlives the source. Its overhead is set; other zeros are for the source to choose.
    // `start` is NULL unless a command is about to be forked. Start no thread here, and change
    // nothing that a child would inherit. In auto mode, every candidate is created.
    fdotap_error *(*create)(const struct fdotap_record_options *options, struct launch *start,
                            struct source **ret);

    // Starts sampling; on a waiting command, from its exec. `watched` outlives the source. An error
    // says why this mode is not available, and auto mode quotes its message. A source
    // that traces the command must leave its exit unreaped.
    fdotap_error *(*open)(struct source *source, const struct target *watched);

    // Emits what has arrived, without blocking. Called at least every 100 ms, or every second if
    // the source is patient. Emit counters here too, as increments, so that checkpoints and rotated
    // recordings have their share.
    void (*drain)(struct source *source, struct event_sink *sink);

    // Tells a source with a budget of the CPU time spent on counting and saving. It may be NULL.
    void (*charge)(struct source *source, uint64_t nanoseconds);

    // Ends sampling, lets go of every thread, and emits the rest.
    void (*stop)(struct source *source, struct event_sink *sink);

    void (*destroy)(struct source *source);
};

extern const struct source_type hardware_source, lookahead_source, timer_source, loads_source,
    heap_source, sideband_source;

// Forks, mappings and the like that found their ring full.
#define COUNTER_LOST_PROCESS_RECORDS "processes.lost"
