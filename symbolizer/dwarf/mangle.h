// Mangled names for C++ functions with internal linkage, to which GCC gives none in DWARF. Once
// such a function is inlined no symbol has its name either, so the name is rebuilt from its scopes
// and its parameters' types, by the Itanium C++ ABI and as Clang spells it.
#pragma once

#include "symbolizer/dwarf/reader.h"

typedef struct mangler mangler;

// It is valid until the reader is reset.
mangler *mangler_new(dwarf_reader *reader);
void mangler_free(mangler *m);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(mangler, mangler_free)

// NULL for a function with C linkage, and where DWARF says too little: for function templates,
// lambdas and local classes, and for parameters such as pointers to members. The caller frees it.
char *mangle_function(mangler *m, const struct entry *function);
