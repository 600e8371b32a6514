// Compilers append suffixes to the names of a function's clones, parts and outlined regions. Each
// reads a profile at one point of its pipeline, when some of these exist and others do not, and
// each drops suffixes by a rule of its own. A count under any other name is ignored, and the
// function may then be taken for cold.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The length without any suffix or symbol version. ".__uniq.N" is part of the name, and stays.
size_t name_stem_length(const char *name);

// The length of the name under which LLVM finds an inlined call or a call's target: that without
// ".llvm.N" and ".part.N".
size_t name_llvm_length(const char *name);

// The length of the name under which LLVM finds an out-of-line function.
size_t name_llvm_function_length(const char *name);

// The length of the name that the function had before LLVM split it as a coroutine or promoted it
// for ThinLTO. MemProf profiles use this one.
size_t name_llvm_unsplit_length(const char *name);

// The name under which the GCC that reads this version of gcov finds a function. It is a part of
// `name`.
const char *name_in_gcc(const char *name, uint32_t gcov_version, size_t *ret_length);
