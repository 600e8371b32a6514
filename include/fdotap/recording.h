// A recording: counts for every binary that ran. A handle belongs to one thread at a time.
#ifndef FDOTAP_RECORDING_H
#define FDOTAP_RECORDING_H

#include <fdotap/error.h>

#include <stdint.h>

typedef struct fdotap_recording fdotap_recording;

// An empty recording, to merge others into.
FDOTAP_API fdotap_recording *fdotap_recording_new(void);

// Reads a recording or a perf.data file, told apart by content. "-" is standard input.
FDOTAP_API fdotap_error *fdotap_recording_load(const char *path, fdotap_recording **ret);

// Adds `from` to `into`, `weight` times (at least once). The order of merges makes no difference.
// Counts add up by the CPU time that they stand for, so the two may have different rates.
FDOTAP_API fdotap_error *fdotap_recording_merge(fdotap_recording *into,
                                                const fdotap_recording *from, uint64_t weight);

// Keeps only the counts whose labels match. `selector` is a NULL-ended list of terms, as --select
// takes them: "service=web", "namespace!=kube-*".
FDOTAP_API fdotap_error *fdotap_recording_select(fdotap_recording *recording,
                                                 const char *const *selector);

// The file appears whole or not at all, readable by its owner only.
FDOTAP_API fdotap_error *fdotap_recording_save(const fdotap_recording *recording, const char *path);

// The number of samples taken.
FDOTAP_API uint64_t fdotap_recording_samples(const fdotap_recording *recording);

// Accepts NULL.
FDOTAP_API void fdotap_recording_free(fdotap_recording *recording);

#endif
