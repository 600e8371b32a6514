// Skylake can repeat the newest entry of a branch stack. The collector drops a copy that jumps
// forwards. One that jumps backwards looks like a loop with a single branch, and only the code can
// tell the two apart.
#pragma once

#include "core/elf_file.h"

// Takes the copies out of sorted rows of branches (struct count_row) at link-time addresses.
void repeated_branches_drop(GArray *rows, const elf_file *binary);
