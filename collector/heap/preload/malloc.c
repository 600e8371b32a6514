// Wraps the C allocation functions. Each passes its call on to the next definition, so the program
// keeps the allocator that it had.
#include "collector/heap/preload/sampler.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))

// C23 has these, and older C libraries do not.
void free_sized(void *block, size_t size);
void free_aligned_sized(void *block, size_t alignment, size_t size);

#define EACH_FUNCTION(X)                                                                           \
    X(malloc)                                                                                      \
    X(free)                                                                                        \
    X(calloc)                                                                                      \
    X(realloc)                                                                                     \
    X(reallocarray)                                                                                \
    X(posix_memalign)                                                                              \
    X(aligned_alloc)                                                                               \
    X(memalign)                                                                                    \
    X(valloc)                                                                                      \
    X(pvalloc)

#define DECLARE(name) static __typeof__(name) *next_##name;
EACH_FUNCTION(DECLARE)

static bool is_resolved;

// Before glibc 2.34, dlsym itself calls calloc, and copes when that fails.
__attribute__((noinline)) static bool resolve(void) {
    static __thread bool is_resolving;
    if (is_resolving)
        return false;
    is_resolving = true;
#define RESOLVE(name) next_##name = dlsym(RTLD_NEXT, #name);
    EACH_FUNCTION(RESOLVE)
    is_resolving = false;
    __atomic_store_n(&is_resolved, true, __ATOMIC_RELEASE);
    return true;
}

static inline bool is_ready(void) {
    return __builtin_expect(__atomic_load_n(&is_resolved, __ATOMIC_ACQUIRE), 1) || resolve();
}

// While there is one thread, and no error of the program's for dlsym to clear.
__attribute__((constructor)) static void resolve_early(void) {
    is_ready();
}

#define ALLOCATE(call, size)                                                                       \
    ({                                                                                             \
        uint64_t before = bytes_counted;                                                           \
        is_ready() ? note_allocation(call, size, before) : NULL;                                   \
    })

// The C library's headers have their own names for the parameters.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

EXPORT void *malloc(size_t size) {
    return ALLOCATE(next_malloc(size), size);
}

EXPORT void *calloc(size_t count, size_t size) {
    return ALLOCATE(next_calloc(count, size), count * size);
}

// If it fails, the old block lives on unwatched, with a lifetime that is too short.
EXPORT void *realloc(void *block, size_t size) {
    note_free(block);
    return ALLOCATE(next_realloc(block, size), size);
}

EXPORT void *reallocarray(void *block, size_t count, size_t size) {
    note_free(block);
    return ALLOCATE(next_reallocarray(block, count, size), count * size);
}

EXPORT void *aligned_alloc(size_t alignment, size_t size) {
    return ALLOCATE(next_aligned_alloc(alignment, size), size);
}

EXPORT void *memalign(size_t alignment, size_t size) {
    return ALLOCATE(next_memalign(alignment, size), size);
}

EXPORT void *valloc(size_t size) {
    return ALLOCATE(next_valloc(size), size);
}

EXPORT void *pvalloc(size_t size) {
    return ALLOCATE(next_pvalloc(size), size);
}

EXPORT int posix_memalign(void **ret, size_t alignment, size_t size) {
    uint64_t before = bytes_counted;
    int status = is_ready() ? next_posix_memalign(ret, alignment, size) : ENOMEM;
    if (status == 0)
        note_allocation(*ret, size, before);
    return status;
}

EXPORT void free(void *block) {
    note_free(block);
    if (is_ready())
        next_free(block);
}

EXPORT void free_sized(void *block, size_t size) {
    free(block);
}

EXPORT void free_aligned_sized(void *block, size_t alignment, size_t size) {
    free(block);
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
