// Turns a fleet's recording into a folder for each service, with its profiles, verdict and page. A
// file is written only if it is fit to replace the one of the last run.
#pragma once

#include "writer/evidence.h"

struct publication {
    const char *directory;
    const GArray *formats; // struct wanted_output, without paths.
    GHashTable *options;   // Of a converter.
    uint64_t min_samples;
    enum evidence_level required;
    bool needs_each_service; // The user has selected them.
};

// The error is that of the disk or the options. If the services themselves fall short, all that can
// be published is, and `*ret_shortfall` says why that is not enough.
fdotap_error *publish_services(const fdotap_recording *recording, const struct publication *request,
                               fdotap_error **ret_shortfall);
