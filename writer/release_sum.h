// One source-level profile for several releases of a program. Each release is converted with its
// own binary, and the profiles, which name functions and lines and no addresses, are added up.
#pragma once

#include "writer/family.h"

// All zeros is an empty sum.
typedef struct release_sum {
    GBytes *first; // Until there is a second.
    const struct profile_reader *reader;
    void *profile;
    size_t count;
    bool has_branches;
} release_sum;

void release_sum_clear(release_sum *sum);

// A job whose counts compare with those of the other `builds` (struct recorded_binary), however
// their rates differed. `*ret` stays NULL if those of `job` do already.
fdotap_error *release_job_on_scale(const writer_job *job, const GPtrArray *builds,
                                   writer_job **ret);

// A failure leaves the sum as it was.
fdotap_error *release_sum_add(release_sum *sum, const struct output_format *format,
                              writer_job *job);

// The sum must not be empty.
fdotap_error *release_sum_write(const release_sum *sum, FILE *out);
