// Code addresses that are stored in data, such as the labels of a computed goto. The file's
// relocations tell which words are pointers: the dynamic ones of position-independent code, or
// those that --emit-relocs keeps.
#pragma once

#include "core/elf_file.h"

// Calls `visit` with the value of each pointer, whether it points at code or not.
void code_pointers_visit(const elf_file *binary, void (*visit)(uint64_t value, void *context),
                         void *context);
