// The binaries of a plain recording, grouped by their file names. A fleet's recording has several
// builds of each program, one for each release that ran.
#pragma once

#include "core/recording.h"

struct program_builds {
    char *name;        // Safe as the name of a file.
    GPtrArray *builds; // struct recorded_binary, borrowed, the busiest first.
    uint128 cycles;    // What their samples stand for.
    uint64_t samples;
    bool is_executable;
};

// Of struct program_builds, the busiest first.
GPtrArray *programs_of(const fdotap_recording *recording);

// The one that has this binary, or NULL.
const struct program_builds *program_with(const GPtrArray *programs,
                                          const struct recorded_binary *binary);

enum kinship { KINSHIP_UNKNOWN, KINSHIP_ONE_SERVICE, KINSHIP_STRANGERS };

// What the labels tell of the builds: two services may each have a program named "server".
// `services` is from recording_services.
enum kinship program_kinship(const struct program_builds *program, const GPtrArray *services);
