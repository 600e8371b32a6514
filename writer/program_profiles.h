// The profiles of all builds of one program: source-level ones added up, and the others by build.
// They are written one build at a time, and appear only on a commit, so the caller can first judge
// how much was converted.
#pragma once

#include "writer/evidence.h"
#include "writer/outputs.h"
#include "writer/programs.h"

enum profile_names {
    // NAME.EXTENSION. Where there are several builds, each also has NAME-ID.EXTENSION.
    NAMES_BY_NEED,
    // NAME.EXTENSION for the sum, and NAME-ID.EXTENSION for the other formats, in every run.
    NAMES_STABLE,
    // The paths of the formats, which are all source-level.
    NAMES_GIVEN,
};

struct profile_plan {
    const fdotap_recording *recording; // A plain one.
    const GArray *formats;             // struct wanted_output.
    GHashTable *options;
    enum profile_names names;
    const char *directory;
    uint64_t min_samples;         // Builds with fewer are passed over.
    enum evidence_level required; // Builds with less go only into the sum.
    GHashTable *done;             // The entries of the recording that have been handled. It grows.
};

// What the samples of the builds stand for, by their fate in one format. A build that has too few
// samples, or nothing that the format holds, is in neither.
struct format_tally {
    uint128 converted, failed;
    size_t converted_builds;
};

typedef struct program_profiles {
    GPtrArray *files, *paths;     // output, and its path.
    struct format_tally *tallies; // One for each format of the plan.
    fdotap_error *problem; // Why the busiest build that failed did, or else why one was skipped.
    // Of the builds that were converted, the one with the best evidence. May be NULL.
    const struct recorded_binary *best;
    enum evidence_level level;
} program_profiles;

// Logs each build that it skips. Fails only if the disk does. Without `adds_up`, several builds get
// no sum.
fdotap_error *program_profiles_write(const struct profile_plan *plan,
                                     const struct program_builds *program, bool adds_up,
                                     program_profiles **ret);
void program_profiles_free(program_profiles *profiles);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(program_profiles, program_profiles_free)

// Whether the profile was made, and from most of the samples that it should have had.
static inline bool format_tally_suffices(const struct format_tally *tally) {
    return tally->converted_builds && tally->converted >= tally->failed;
}

// NULL if every format suffices. Else the error says why not.
fdotap_error *program_profiles_check(const program_profiles *profiles,
                                     const struct profile_plan *plan);

fdotap_error *program_profiles_commit(const program_profiles *profiles);
