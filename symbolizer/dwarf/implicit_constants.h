// Carries DWARF 5's implicit constants through llvm-bolt, which sets them all to 0. GCC uses them
// for sizes, files and lines, so a debugger would then show every pointer as null.
//
// Such a constant lives in the abbreviation and takes no bytes in the entry, and neither does a
// flag that is always present. So each pair of attribute and value travels as a flag with an
// attribute code that DWARF has not assigned, and only the abbreviations change.
#pragma once

#include "core/elf_edit.h"

typedef struct implicit_constants implicit_constants;

implicit_constants *implicit_constants_new(void);
void implicit_constants_free(implicit_constants *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(implicit_constants, implicit_constants_free)

// For llvm-bolt's input. Its sections must not be compressed.
fdotap_error *implicit_constants_hide(implicit_constants *self, elf_copy *file);

// For its output.
fdotap_error *implicit_constants_restore(implicit_constants *self, elf_copy *file);

bool implicit_constants_are_hidden(const implicit_constants *self);
