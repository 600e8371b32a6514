// Whether a command can be a mere launcher of the program that does the work, as sh and env are.
#pragma once

#include "core/elf_file.h"

// False only if it imports no function that starts a program or loads a library, and links with
// nothing but its language's runtime.
bool may_be_launcher(const elf_file *program);
