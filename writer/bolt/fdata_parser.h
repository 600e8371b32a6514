// Reads fdata texts into a sum. A fleet's profiles repeat the same places with other counts, so the
// places of a line are parsed only the first time, and afterwards found by their text.
#pragma once

#include "writer/bolt/fdata.h"

typedef struct fdata_sum fdata_sum;

void fdata_sum_free(fdata_sum *sum);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(fdata_sum, fdata_sum_free)

bool fdata_recognizes(const uint8_t *head, size_t size);

// Adds a text, `weight` times, to `*sum`, which may start as NULL. An error changes no count.
fdotap_error *fdata_parse(fdata_sum **sum, const void *text, size_t size, uint64_t weight);

// Adds one sum to another. False if they are of different kinds or builds.
bool fdata_sum_absorb(fdata_sum *sum, fdata_sum *other);

// All that was added so far. It belongs to the sum.
const fdata *fdata_sum_profile(fdata_sum *sum);
