// What the runs of a command did, apart from taking time: exit status, output and files. The
// original is its own control, since what differs between its runs cannot be held against the
// other.
#pragma once

#include "cli/optimize/echo.h"
#include "core/array.h"

// The first run is the original's too, but it may have met other state than the later ones.
enum run_kind { RUN_FIRST, RUN_ORIGINAL, RUN_OPTIMIZED };

enum finding {
    FINDING_SAME,
    FINDING_DIFFERS,
    FINDING_VARIES,        // Between runs of the original.
    FINDING_NOTHING,       // Nothing was printed or written.
    FINDING_FIRST_DIFFERS, // The later runs agree, but they do not do what the first one did.
};

struct observation {
    bool is_present;
    bool has_times; // Printed durations, which the digest leaves out.
    uint64_t value; // A wait status, or a digest.
};

enum { ASPECT_STATUS, ASPECT_OUTPUT, ASPECT_ERRORS, ASPECT_FIRST_FILE };

struct aspect {
    const char *name; // For a file, its path.
    enum finding finding;
    struct observation first, original, deviant;
    bool has_original, varies, deviates;
    uint64_t stamp; // Of a file before the run.
};
DEFINE_ARRAY(aspect_array, struct aspect);

// `files` are the paths of --compare-file.
aspect_array *behaviour_new(const GPtrArray *files);

void behaviour_before_run(aspect_array *aspects);

// `streams` are files with the run's output. The original has to run before the optimized binary.
fdotap_error *behaviour_after_run(aspect_array *aspects, enum run_kind kind, int wait_status,
                                  const int streams[STREAMS]);

// Sets the findings. A difference that matters is FDOTAP_ERR_MISMATCH.
fdotap_error *behaviour_judge(aspect_array *aspects);

// Whether some output or file, and not only the exit status, was found to be the same.
bool behaviour_is_proved(const aspect_array *aspects);
