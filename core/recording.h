// The recording in memory: counts for each binary, and named counters for the run as a whole.
//
// Addresses are file offsets, so they depend neither on where a binary was loaded nor on having the
// file. Every field merges by sum, union or minimum, which makes merging associative and
// commutative. Each sample also falls at random into one of two halves, and tables count the second
// half apart: how far the halves agree tells whether the recording is long enough.
//
// The values in the tables are weights (see core/weights.h). They are plain counts only where all
// samples had one rate, so profiles read their counts from a writer_job.
#pragma once

#include <fdotap/recording.h>

#include "core/count_table.h"
#include "core/elf_file.h"
#include "core/heap_contexts.h"
#include "core/stack_table.h"
#include "core/weights.h"

// In another binary, the kernel or generated code.
#define ADDRESS_OUTSIDE (UINT64_MAX - 1)
// No next source: the newest entry of a stack, or a branch that leaves this binary.
#define ADDRESS_NONE UINT64_MAX

// The words of `branches`. A branch between two binaries has a row in each.
enum { BRANCH_SOURCE, BRANCH_TARGET, BRANCH_NEXT_SOURCE };
enum { BRANCH_COUNT, BRANCH_SECOND_HALF, BRANCH_MISPREDICTS };

// The words of `ips`: the sampled instruction of every sample but those of load events.
enum { IP_ADDRESS };
enum { IP_COUNT, IP_SECOND_HALF };

// The words of `accesses`. The site is ADDRESS_OUTSIDE where another binary touched our data.
// Only REGION_STATIC has a data address: the file offset that it would have if the code segment
// went on forever, modulo 2^64, since .bss has no offset of its own.
enum { ACCESS_SITE, ACCESS_REGION, ACCESS_DATA };
enum { ACCESS_COUNT, ACCESS_STORES, ACCESS_LATENCY }; // Latency: a sum, in cycles.

enum data_region {
    REGION_OTHER,
    REGION_STATIC,       // This binary's own .data, .bss or .rodata.
    REGION_OTHER_STATIC, // Another binary's.
    REGION_HEAP,
    REGION_STACK,
};

struct recorded_binary {
    struct binary_id id;
    char *path;         // Where it ran from. Of several, the first in byte order.
    bool is_executable; // A process ran it as its program, so it is kept without counts too.
    bool is_command;    // `record` started it.
    GArray *segments;   // struct segment of the file that ran; empty if we could not read it.
    uint64_t samples;   // Samples taken while it was running.
    struct count_table branches, ips, accesses;
    struct heap_contexts heap;
    struct stack_table contexts, stacks; // Part of `branches` and of `ips`, by their callers.

    // `sample_weight` has the unit of `ips`, and the counts and cycles of `samples`.
    struct table_weight branch_weight, sample_weight, access_weight;
    uint128 sample_squares; // The sum of the square of each sample's cycles.
    uint64_t timer_samples; // Those of `samples` that come from runs without branches.

    // These are for BINARY_ID_NAME, where only the times of files tell whether the one at `path` is
    // still the one that ran. Loading an input sets them. The last is never saved.
    bool is_newer;     // That file was written after the samples.
    bool was_replaced; // And on the very file system where they were taken, so it is no copy.
    bool is_unchanged; // It has not been touched since.
};

enum recording_mode {
    RECORDED_NOTHING = 0,
    RECORDED_HARDWARE = 1 << 0,
    RECORDED_LOOKAHEAD = 1 << 1,
    RECORDED_TIMER = 1 << 2,
};

// Counters that several folders know. A source may add its own, under "<source>.".
#define COUNTER_SAMPLES "samples"
#define COUNTER_LOST "lost"
#define COUNTER_THROTTLES "throttles"
#define COUNTER_BRANCH_ENTRIES "branch_entries"
#define COUNTER_DATA_SAMPLES "data_samples"
#define COUNTER_KERNEL_SAMPLES "kernel_samples"
#define COUNTER_UNATTRIBUTED "unattributed_samples" // In user space, but in no binary.
#define COUNTER_DROPPED_ENTRIES "dropped_entries"   // Empty, wrong-path or duplicated.
#define COUNTER_ASSUMED_RATE "assumed_rate_samples" // Their input did not say its rate.
#define COUNTER_DURATION "duration_ns"
#define COUNTER_EVENT_PREFIX "event." // Then an event's name: its samples.
#define COUNTER_TRACES "lookahead.traces"
#define COUNTER_TRACES_COMPLETE "lookahead.complete"
#define COUNTER_TRACED_CPU "lookahead.cpu_ns"
#define COUNTER_COST "lookahead.cost_ns"
#define COUNTER_PAUSED "lookahead.paused_ns"
#define COUNTER_DENIED_THREADS "lookahead.skipped_threads.denied"
#define COUNTER_STOP_PREFIX "lookahead.stop." // Then a reason: the traces that it ended.
#define COUNTER_MAXIMUM_SUFFIX ".max"         // Such a counter merges by maximum, not by sum.

struct fdotap_recording {
    uint32_t modes;  // enum recording_mode, or-ed.
    GTree *binaries; // struct binary_id to struct recorded_binary.
    GTree *counters; // Name to uint64_t.

    // See core/labelled.h. The functions in this file leave the labelled parts aside.
    char *labels, *group;
    bool is_folded;
    GTree *labelled; // A set of fdotap_recording, or NULL.
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(fdotap_recording, fdotap_recording_free)

// Finds or adds a binary. The pointer lives as long as the recording.
struct recorded_binary *recording_binary(fdotap_recording *recording, const struct binary_id *id,
                                         const char *path);

// A binary outside any recording, with the sum of `parts` (struct recorded_binary) and the identity
// of the first.
struct recorded_binary *recorded_binary_sum(const GPtrArray *parts);

const struct recorded_binary *recorded_binary_ref(const struct recorded_binary *binary);
void recorded_binary_unref(const struct recorded_binary *binary);

// Keeps one of the two segment tables, the same whichever came first.
void recorded_binary_offer_segments(struct recorded_binary *binary, const GArray *segments);

// Its offsets are those of core/kernel_image.h.
bool recorded_binary_is_kernel(const struct recorded_binary *binary);

bool recorded_binary_has_counts(const struct recorded_binary *binary);

// The binaries that have any counts (struct recorded_binary, borrowed), most samples first. Samples
// count by their weight.
GPtrArray *recording_binaries_by_samples(const fdotap_recording *recording);

// What a file holds: those binaries, and the executables that ran without a count. In order of id.
GPtrArray *recording_stored_binaries(const fdotap_recording *recording);

// Gives binary `id` the counts of the file at `path` that the recorder could not read in time. The
// caller vouches that this file is the one that ran.
void recording_identify(fdotap_recording *recording, const char *path, const struct binary_id *id);

// Notes that `record` started this binary, if it ran.
void recording_mark_command(fdotap_recording *recording, const struct binary_id *id);

// The binary that profiles and verdicts are for, unless the user names one: the command that was
// recorded if it did real work itself, else the executable with the most samples, else the binary
// with the most, and last of all the kernel. NULL if nothing has counts.
const struct recorded_binary *recording_default_binary(const fdotap_recording *recording);

// The cycles that one count of a run stands for, or 0 for a table that has its weights.
struct sampling_rate {
    uint64_t sample, branch, access;
    bool is_timer; // The run took no branches.
};

// Gives plain counts their weight. Whoever makes a recording calls this before it is merged.
void recording_weigh(fdotap_recording *recording, const struct sampling_rate *rate);

// Shortens the coldest call stacks, so that they take a few times the room of the flat tables. Only
// a recorder does this: merging loses nothing.
void recording_prune_stacks(fdotap_recording *recording);

// Adds a later stretch of the same run. Unlike a merge, this keeps plain counts plain, and gives
// all of them the mean weight of the two stretches.
void recording_append_part(fdotap_recording *run, const fdotap_recording *later);

void recording_merge_part(fdotap_recording *into, const fdotap_recording *from, uint64_t weight);

// The weights of all binaries together, for counts that compare across binaries. Units are 0.
struct recording_weights {
    struct table_weight branches, samples, accesses;
};
struct recording_weights recording_weights(const fdotap_recording *recording);

void recording_count(fdotap_recording *recording, const char *name, uint64_t value);
uint64_t recording_counter(const fdotap_recording *recording, const char *name);

// The counters whose names start with `prefix`, largest first. Names are borrowed, less the prefix.
struct named_count {
    const char *name;
    uint64_t count;
};
GArray *recording_counters_under(const fdotap_recording *recording, const char *prefix);

// "hardware", "lookahead", "timer" or "mixed". Samples of loads alone count as "timer".
const char *recording_mode_name(const fdotap_recording *recording);

// Moves all counts into a new recording. The old one keeps its binaries, empty, at their addresses.
fdotap_recording *recording_take_counts(fdotap_recording *recording);
