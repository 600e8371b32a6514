// Reads the counters of LLVM's indexed profiles (.profdata), container versions 1 to 13. The file
// is mapped, and a lookup touches one bucket of its hash table. Threads may share a handle.
#ifndef FDOTAP_INDEXED_H
#define FDOTAP_INDEXED_H

#include <fdotap/error.h>

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef struct fdotap_indexed fdotap_indexed;

// "-" is standard input. Damage inside a function's record is reported when that record is read.
FDOTAP_API fdotap_error *fdotap_indexed_open(const char *path, fdotap_indexed **ret);

// The counters of one function, which the caller releases with free(). `hash` is the compiler's
// structural hash of it. Gives FDOTAP_ERR_UNKNOWN_FUNCTION or FDOTAP_ERR_HASH_MISMATCH.
FDOTAP_API fdotap_error *fdotap_indexed_lookup(const fdotap_indexed *profile, const char *name,
                                               uint64_t hash, uint64_t **ret_counters,
                                               size_t *ret_count);

// The pointers last for the call. Returns whether to go on.
typedef bool fdotap_indexed_fn(const char *name, uint64_t hash, const uint64_t *counters,
                               size_t count, void *context);

// Visits every function, in the file's order. A name may come with several hashes.
FDOTAP_API fdotap_error *fdotap_indexed_each(const fdotap_indexed *profile,
                                             fdotap_indexed_fn *visit, void *context);

// The largest first counter of any function, as the file's summary gives it.
FDOTAP_API uint64_t fdotap_indexed_max_function_count(const fdotap_indexed *profile);

// Accepts NULL.
FDOTAP_API void fdotap_indexed_free(fdotap_indexed *profile);

#endif
