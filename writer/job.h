// What a writer works from: one binary's file and its counts, at link-time addresses. Each family
// gets a job of its own and may run on a thread of its own.
#pragma once

#include "core/recording.h"

// Any of the three addresses may be ADDRESS_OUTSIDE, and `next_source` may be ADDRESS_NONE.
// Straight-line code ran from `target` to `next_source`. The drop-ins' text inputs have ranges
// without a branch before them, whose `source` is ADDRESS_NONE.
struct branch_count {
    uint64_t source, target, next_source;
    uint64_t count, second_half, mispredicts;
};

struct ip_count {
    uint64_t address;
    uint64_t count, second_half;
};

struct access_count {
    uint64_t site; // Or ADDRESS_OUTSIDE.
    enum data_region region;
    uint64_t data; // A link-time address for REGION_STATIC, else 0.
    uint64_t count, stores, latency;
};

// For a binary with both branches and timer samples: which of the two make the profile.
#define OPTION_COUNTS "counts"
#define COUNTS_BRANCHES "branches"
#define COUNTS_SAMPLES "samples"

typedef struct writer_job {
    const fdotap_recording *recording;
    const struct recorded_binary *recorded; // The sum of `parts`.
    elf_file *binary;
    GArray *segments; // struct segment: from recorded offsets to link-time addresses.
    // Counts, whatever their weights were. Sorted by their addresses, in the order of the fields.
    // Use `ips` if `branches` is empty.
    GArray *branches, *ips, *accesses;
    GHashTable *options; // Read it through writer_job_option.
    // The entries of the recording (struct recorded_binary) that are this file: more than one if
    // some inputs knew it by id and others by name.
    GPtrArray *parts;
    char *event_names;
    GPtrArray *analyses;
    GMutex analyses_lock;
} writer_job;

// Takes `binary` over. `options` (name to value) is shared, and may be NULL.
writer_job *writer_job_new(const fdotap_recording *recording,
                           const struct recorded_binary *recorded, elf_file *binary,
                           GHashTable *options);
// The same, for the sum of several entries of the recording.
writer_job *writer_job_of_parts(const fdotap_recording *recording, GPtrArray *parts,
                                elf_file *binary, GHashTable *options);
void writer_job_free(writer_job *job);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(writer_job, writer_job_free)

// A second job of the same counts, with its own file handle, for another thread.
fdotap_error *writer_job_clone(const writer_job *job, writer_job **ret);

// Fails if the binary has both branches and timer samples, and says how to choose.
fdotap_error *counts_check_unmixed(const struct recorded_binary *recorded);

// For formats that use branches where there are any: fails if that would leave out timer samples,
// and the user has not chosen.
fdotap_error *writer_job_check_counts(const writer_job *job);

// The link-time address of a recorded code offset, or ADDRESS_OUTSIDE.
uint64_t writer_job_address(const writer_job *job, uint64_t offset);

// The option's value, "" if it takes none, or NULL if it was not given.
const char *writer_job_option(const writer_job *job, const char *name);

// The name of the event with the most samples, or NULL.
const char *writer_job_event_name(const writer_job *job);

// The names of all events that have samples, separated by blanks, or NULL.
const char *writer_job_event_names(const writer_job *job);

// Work that several outputs need, such as symbolization, is done once and lives as long as `job`.
// Any thread may ask for it, but not from within another analysis.
struct analysis {
    fdotap_error *(*run)(writer_job *job, void **ret);
    GDestroyNotify free;
};
fdotap_error *writer_job_analysis(writer_job *job, const struct analysis *analysis, void **ret);

// The three arrays of a job, which the caller owns.
struct job_counts {
    GArray *branches, *ips, *accesses;
};

// A binary's counts on the scale of `pool`, so that those of several binaries compare. They are at
// the link-time addresses of `job` or, if that is NULL, at file offsets.
struct job_counts job_counts_on_scale(const struct recorded_binary *recorded, const writer_job *job,
                                      const struct recording_weights *pool);
