// `show`, `merge` and `diff` for sample profiles. LLVM's encodings count as one format, and so can
// be merged and compared with each other.
#pragma once

#include "writer/family.h"
#include "writer/sample/profile.h"

extern const struct profile_reader sample_readers[];

// Writes a profile as its encoding says.
void sample_profile_write(const sample_profile *profile, FILE *out);
