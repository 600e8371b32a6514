// A recorded binary with whatever this machine can add to it: its file, its symbols, its source
// lines. Any of these may be missing, since a recording may come from anywhere.
#pragma once

#include "symbolizer/inline_stacks.h"
#include "symbolizer/symbols.h"
#include "writer/job.h"

#define VIEWS_MAX_FILES 128 // Of the busiest binaries. The rest are shown without their files.

struct binary_view {
    const struct recorded_binary *recorded;
    const char *name; // Its path's last part.
    bool is_main;     // The one that `convert` would take.
    // As in a job, but at file offsets if the file is missing, and on one scale for all binaries.
    GArray *branches, *ips, *accesses;
    uint64_t samples;
    double branch_scale, sample_scale; // From a job's counts to those here.
    // These are NULL if the file is missing, and then `absence` says why.
    writer_job *job;
    debug_info *debug;
    symbols *symbols;
    char *absence;
};

// A view (struct binary_view) of each binary that has counts, most samples first. `options` are
// those of binary_choice.h, and may be NULL. The kernel has a view only if it is the main binary.
fdotap_error *binary_views_open(const fdotap_recording *recording, GHashTable *options,
                                GPtrArray **ret);

// The same, around a binary that has been chosen already.
fdotap_error *binary_views_around(const writer_job *chosen, GPtrArray **ret);

// For a binary that only made calls. It takes over `job`, which is NULL if the file is missing.
struct binary_view *binary_view_without_counts(const struct recorded_binary *recorded,
                                               writer_job *job);
void binary_view_free(struct binary_view *view);

// NULL only if there are no views.
struct binary_view *binary_views_main(const GPtrArray *views);

// The kernel's samples that none of the views has.
uint64_t binary_views_kernel_samples(const GPtrArray *views, const fdotap_recording *recording);

// The function that covers the address, or NULL.
const struct symbol *binary_view_function_at(const struct binary_view *view, uint64_t address);

// Inline stacks with file names for ascending addresses (uint64_t), or NULL without DWARF.
inline_stacks *binary_view_stacks(const struct binary_view *view, const GArray *addresses);

// The span of its code, in the view's addresses. Empty if that is not known.
struct code_range binary_view_code_span(const struct binary_view *view);

// Each count that a profile would be made from: of branches by their source, which is then not
// ADDRESS_OUTSIDE, or of sampled instructions, whose target is ADDRESS_NONE. Ascending.
struct view_count {
    uint64_t address, target;
    uint64_t count, second_half, mispredicts;
};
GArray *binary_view_counts(const struct binary_view *view, bool of_branches);
