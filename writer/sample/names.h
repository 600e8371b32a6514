// Compilers append suffixes to the symbols of a function's clones and parts: f.cold, f.part.0,
// f.isra.0, f.llvm.123. Profiles use the name that the function has in the compiler's front end.
#pragma once

#include <stddef.h>

// The length without any suffix or symbol version. ".__uniq.N" is part of the name, and stays.
size_t name_stem_length(const char *name);

// The length without the suffixes that LLVM's tools remove: ".llvm.N" and ".part.N".
size_t name_llvm_length(const char *name);
