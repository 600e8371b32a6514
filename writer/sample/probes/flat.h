// The probe profile without calling contexts. Its tree is that of the binary's inlined calls.
#pragma once

#include "writer/sample/probes/probed_code.h"

// Fills an empty profile.
void probe_profile_add_flat(sample_profile *profile, const probed_code *probed);
