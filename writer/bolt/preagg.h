// BOLT's pre-aggregated text: counts at link-time addresses, in hex, which llvm-bolt and perf2bolt
// read with --pa. 0 stands for an address outside the binary.
//
//   T SOURCE TARGET NEXT COUNT          a branch, and the trace from its target to the next branch
//   R SOURCE TARGET NEXT COUNT          the same, where the branch is a return
//   B SOURCE TARGET COUNT MISPREDICTS   a branch alone
//   F START END COUNT                   a trace alone; f if entered from another function, and r
//                                       if by a return
//   E NAME                              the event of the samples
//   S ADDRESS COUNT                     samples
#pragma once

#include "writer/bolt/profile.h"

typedef struct preagg {
    // A branch's key is as in struct branch_count. Values: 1, the count, the mispredicts.
    struct count_table branches, samples;
    char *event; // Or NULL.
} preagg;

void preagg_free(preagg *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(preagg, preagg_free)

bool preagg_recognizes(const uint8_t *head, size_t size);

// Adds a text, `weight` times, to `*sum`, which may start as NULL. An error changes nothing.
fdotap_error *preagg_parse(preagg **sum, const void *text, size_t size, uint64_t weight);

// Sorted arrays of struct branch_count and of struct ip_count.
GArray *preagg_branches(const preagg *profile);
GArray *preagg_samples(const preagg *profile);

// Writes the branches, then the samples. Either array may be NULL.
void preagg_write(const struct bolt_counts *counts, FILE *out);
