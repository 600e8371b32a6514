// Turns counts at link-time addresses into fdata records, by perf2bolt's rules.
//
// Each taken branch but a return is a record. The trace from its target to the next branch adds one
// for each block boundary that it falls through. Unlike perf2bolt, a branch that the code cannot
// take is left out, because llvm-bolt would discard the profile of its function.
#pragma once

#include "writer/bolt/fdata.h"
#include "writer/bolt/program.h"

// Arrays as in a job. Samples count only if there are no branches.
struct bolt_counts {
    const GArray *branches, *ips;
    const GArray *accesses; // NULL for no memory records.
    const char *event;      // Of the samples, or NULL. For fdata, blanks may separate several.
};

fdotap_error *bolt_profile_build(const elf_file *binary, const struct bolt_counts *counts,
                                 fdata **ret);

// The error for a binary that has no usable counts.
fdotap_error *bolt_no_samples(const elf_file *binary);
