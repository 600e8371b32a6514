// Instruction counts to source counts. Each compiler wants them made in its own way. The profiles
// borrow names from `code`.
#pragma once

#include "writer/sample/executed_code.h"
#include "writer/sample/profile.h"

struct llvm_recipe {
    bool sums_totals; // Of the records, instead of counting the bytes that ran.
    bool trims_cold;  // Leaves out the functions whose total is below the summary's last cutoff.
};

// For Clang and rustc: the counts that llvm-profgen makes.
sample_profile *llvm_profile_of(const executed_code *code, struct sample_encoding encoding);

// The last step for such a profile, and for one of probes.
void llvm_profile_finish(sample_profile *profile, struct llvm_recipe recipe);

// Lists the binary's functions, so that Clang can tell one that never ran from a new one.
void llvm_profile_list_symbols(sample_profile *profile, const executed_code *code);

// For GCC.
sample_profile *gcc_profile_of(const executed_code *code, uint32_t gcov_version);
