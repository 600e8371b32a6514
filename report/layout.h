// How well the code of a recorded run is laid out. Unlike the clock, these figures do not depend on
// what else the machine does. All come from the straight-line stretches between two taken branches,
// so they need a recording with branches, of hardware or of look-ahead.
#pragma once

#include "core/recording.h"

#define HOT_SHARE 0.99

// The fewest 64-byte lines and 4 KiB pages of one binary that hold HOT_SHARE of what ran in it.
struct footprint {
    uint64_t lines, pages;
};

typedef struct layout layout;

// `files` (elf_file) are binaries that need not be at their recorded paths. A binary whose file
// cannot be found is left out.
fdotap_error *layout_measure(const fdotap_recording *recording, const GPtrArray *files,
                             layout **ret);
void layout_free(layout *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(layout, layout_free)

// Taken branches other than returns for each thousand instructions, in all binaries. NAN if the
// recording has no branches.
double layout_taken_branches(const layout *self);

// NULL if no stretch of that binary was recorded.
const struct footprint *layout_footprint(const layout *self, const elf_file *file);
