// An indexed profile in memory, as the weighted sum of files or as new MemProf data, and its
// writer. Counters add up as in llvm-profdata. Unlike there, MemProf data is merged too, and the
// container keeps its inputs' version: it tells Clang how front-end functions were hashed, and a
// newer one would lock out the compiler that made them.
#pragma once

#include "writer/indexed/container.h"

#include <stdio.h>

typedef struct indexed_sum indexed_sum;

indexed_sum *indexed_sum_new(void);
void indexed_sum_free(indexed_sum *sum);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(indexed_sum, indexed_sum_free)

// A profile that is refused leaves the sum as it was.
fdotap_error *indexed_sum_add(indexed_sum *sum, const fdotap_indexed *profile, uint64_t weight);

fdotap_error *indexed_sum_write(const indexed_sum *sum, FILE *out);

// Writes a file with no counters. `version` is that of the MemProf section.
fdotap_error *indexed_write_memprof(const memprof *profile, uint32_t version, FILE *out);
