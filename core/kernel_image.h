// The kernel as a binary of a recording. It is loaded at a random place (KASLR) and not from a
// file, so perf describes it by where one symbol lies: a mapping named "[kernel.kallsyms]_text" has
// the address of _text in its offset field. Its start and its size may be far too generous.
//
// A recording needs offsets that do not depend on the place. Each such symbol has a fixed offset,
// beyond any file's, and the code around it keeps its distance. Only vmlinux turns these back into
// addresses, so recordings from different boots, and from different releases of perf, add up.
#pragma once

#include "core/elf_file.h"

#define KERNEL_PATH "[kernel.kallsyms]"

// Addresses `start` to `start + size` have the offsets from `offset`.
struct kernel_span {
    uint64_t start, size, offset;
};

// Turns the fields of a mapping into the kernel's span. False for any other mapping, and where the
// kernel hid its addresses.
bool kernel_span_of(const char *name, struct kernel_span mapping, struct kernel_span *ret);

// Whether the file is a vmlinux: its code lies in the upper half of the address space.
bool elf_is_kernel(const elf_file *file);

// Appends code segments (struct segment) that lead from those offsets to the file's addresses.
void kernel_segments_add(const elf_file *file, GArray *segments);
