// The profile of a binary with pseudo probes: the counts that llvm-profgen makes.
#pragma once

#include "writer/sample/executed_code.h"
#include "writer/sample/profile.h"

// What becomes of the calling contexts, where the recording has any.
enum context_use {
    CONTEXTS_INLINED, // Those that are worth inlining are nested in their callers.
    CONTEXTS_LTO,     // The same, across files even if the binary shows no sign of LTO.
    CONTEXTS_ALL,     // Each is kept whole, and Clang chooses among them.
    CONTEXTS_NONE,
};

// The profile borrows names from `code`.
fdotap_error *probe_profile_of(const executed_code *code, enum context_use use,
                               struct sample_encoding encoding, sample_profile **ret);
