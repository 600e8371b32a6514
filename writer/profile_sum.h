// The sum of profiles of one format, as `merge` makes it.
#pragma once

#include "core/input.h"
#include "writer/family.h"

typedef struct profile_sum profile_sum;

// An empty sum of the files that `reader` recognizes.
profile_sum *profile_sum_new(const struct profile_reader *reader);
void profile_sum_free(profile_sum *sum);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(profile_sum, profile_sum_free)

// An input that is refused leaves the sum as it was. Errors name the input.
fdotap_error *profile_sum_add(profile_sum *sum, input *in, uint64_t weight);

// Adds inputs on several threads, where that pays and the format does not mind their order. The sum
// must hold a profile already. The threads take only what goes smoothly, and mark it in `is_done`:
// every other input is left to the caller, so that messages come as they would without threads.
// Returns how many they took.
size_t profile_sum_add_many(profile_sum *sum, const struct weighted_input *inputs, size_t count,
                            bool *is_done);

// In the format of the first input. The file appears whole or not at all.
fdotap_error *profile_sum_save(const profile_sum *sum, const char *path);
