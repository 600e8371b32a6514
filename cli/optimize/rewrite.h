// Has llvm-bolt rewrite a binary, such that the result can be shipped: it keeps its hardening and
// its debug information, survives strip, and can be recorded in its turn.
#pragma once

#include "cli/optimize/subjects.h"

struct rewriter {
    const optimize_options *options;
    const char *llvm_bolt;
    const char *scratch; // A folder for intermediate files.
};

// Writes the subject's profile, and then its staged file.
fdotap_error *rewrite(const struct rewriter *rewriter, const fdotap_recording *recording,
                      struct subject *subject);
