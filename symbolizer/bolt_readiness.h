// What llvm-bolt needs of a binary. Each check gives NULL, or an error with the flag that fixes it.
#pragma once

#include "core/elf_file.h"

// A symbol table in the file itself: llvm-bolt does not look for debug files.
fdotap_error *bolt_check_symbols(const elf_file *binary);

// The linker's relocations, without which functions cannot move.
fdotap_error *bolt_check_relocations(const elf_file *binary);

// That llvm-bolt has not rewritten it already.
fdotap_error *bolt_check_original(const elf_file *binary);
