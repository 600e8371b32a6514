// Counts loads and stores by the instruction that made them and the data that they touched.
//
// Only static data keeps addresses, and each site keeps only a few (core/access_limits.h).
// When it needs more, neighbours merge in ever wider buckets, each named by an address that was
// really touched. So the size follows the code that ran, however much data it walks over.
#pragma once

#include "collector/aggregate/process_table.h"
#include "collector/events.h"

typedef struct data_accesses data_accesses;

data_accesses *data_accesses_new(void);
void data_accesses_free(data_accesses *accesses);

void data_accesses_count(data_accesses *accesses, process_table *spaces, uint32_t pid,
                         const struct sample_event *sample);

// Moves the counts into the `accesses` of their binaries. Counting can go on afterwards.
void data_accesses_flush(data_accesses *accesses);

// After a flush, forgets the sites of all binaries (struct recorded_binary) that are not in the
// set.
void data_accesses_keep_only(data_accesses *accesses, GHashTable *binaries);
