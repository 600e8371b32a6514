// The jump tables of AArch64, as GCC and Clang write them:
//
//     cmp   wI, #LAST            adrp  xT, TABLE
//     b.hi  default              add   xT, xT, :lo12:TABLE
//     ldrb  wE, [xT, xI]         Or ldrh, ldr or ldrsw.
//     adr   xB, BASE
//     add   xB, xB, wE, sxtb #2  Or another extension, or a shift.
//     br    xB
#pragma once

#include "core/elf_file.h"

// Appends the targets (uint64_t) of the indirect jump at `jump`, in the function at `start`. False
// if the code before it does not show a table and its length.
bool arm_table_targets(const elf_file *binary, uint64_t start, uint64_t jump, GArray *targets);
