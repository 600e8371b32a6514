// The checks of the single formats. Each adds to `fit`, in any order.
#pragma once

#include "report/check/fit.h"
#include "writer/bolt/fdata.h"
#include "writer/sample/profile.h"

fdotap_error *fit_fdata(const fdata *profile, const char *binary, profile_fit *fit);

fdotap_error *fit_probes(const sample_profile *profile, const char *binary, GHashTable *options,
                         profile_fit *fit);

fdotap_error *fit_samples(const sample_profile *profile, const char *binary, GHashTable *options,
                          profile_fit *fit);
