// The binaries that `optimize` works on, and how it chooses them.
#pragma once

#include "cli/optimize/options.h"
#include "core/recording.h"

struct subject {
    elf_file *original;
    char *real_path;     // Of the original, absolute and without links.
    bool is_copied;      // It did too little to be optimized, but belongs in the folder.
    char *destination;   // As the user would write it.
    char *profile;       // The fdata.
    const char *staged;  // The new file, until it is delivered.
    elf_file *optimized; // That file, unless it is a copy.
};

// Opens and checks the binaries (struct subject) that are known before the command runs: those of
// --binary, or else `program`, unless that only drives the work, as a script or make does.
fdotap_error *subjects_open(const optimize_options *options, const char *program, GPtrArray **ret);

// Completes the choice by where the time went.
fdotap_error *subjects_choose(const optimize_options *options, const fdotap_recording *recording,
                              GPtrArray *subjects);

// The counts of a file, or NULL if it has no samples.
const struct recorded_binary *samples_in(const fdotap_recording *recording, const elf_file *file);

// The counts of the subject with the most samples, or NULL if none has any.
const struct recorded_binary *subjects_busiest(const GPtrArray *subjects,
                                               const fdotap_recording *recording);

// The optimized files (elf_file, borrowed).
GPtrArray *subjects_new_files(const GPtrArray *subjects);

// The names of the symbolic links that lead to the original from its own folder, such as a
// library's soname.
GPtrArray *subject_links(const struct subject *subject);
