// Wraps every form of operator new and operator delete, under their mangled names. The C++
// library's own go through malloc, but those of jemalloc and tcmalloc do not.
//
// A program in C may load C++ code later, into a scope of its own. That code binds to us, and yet
// there is no next definition. We then do what the C++ library would, and turn to it only to fail.
#include "collector/heap/preload/sampler.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#define EXPORT __attribute__((visibility("default")))

// X(mangled name, parameters, arguments, alignment or 0)
#define NEW_FORMS(X, new)                                                                          \
    X(new, (size_t size), (size), 0)                                                               \
    X(new##RKSt9nothrow_t, (size_t size, void *tag), (size, tag), 0)                               \
    X(new##St11align_val_t, (size_t size, size_t align), (size, align), align)                     \
    X(new##St11align_val_tRKSt9nothrow_t, (size_t size, size_t align, void *tag),                  \
      (size, align, tag), align)
#define EACH_NEW(X) NEW_FORMS(X, _Znwm) NEW_FORMS(X, _Znam)

#define DELETE_FORMS(X, delete)                                                                    \
    X(delete, (void *block), (block))                                                              \
    X(delete##m, (void *block, size_t size), (block, size))                                        \
    X(delete##RKSt9nothrow_t, (void *block, void *tag), (block, tag))                              \
    X(delete##St11align_val_t, (void *block, size_t align), (block, align))                        \
    X(delete##mSt11align_val_t, (void *block, size_t size, size_t align), (block, size, align))    \
    X(delete##St11align_val_tRKSt9nothrow_t, (void *block, size_t align, void *tag),               \
      (block, align, tag))
#define EACH_DELETE(X) DELETE_FORMS(X, _ZdlPv) DELETE_FORMS(X, _ZdaPv)

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of declarations.

#define DECLARE_NEW(name, parameters, ...)                                                         \
    EXPORT void *name parameters;                                                                  \
    static __typeof__(name) *next##name;
#define DECLARE_DELETE(name, parameters, ...)                                                      \
    EXPORT void name parameters;                                                                   \
    static __typeof__(name) *next##name;
EACH_NEW(DECLARE_NEW)
EACH_DELETE(DECLARE_DELETE)

static bool is_resolved;

// All at once, so that `new` and `delete` agree whatever is loaded later.
__attribute__((constructor, noinline)) static void resolve(void) {
    if (__atomic_load_n(&is_resolved, __ATOMIC_ACQUIRE))
        return;
    int saved_errno = errno;
#define RESOLVE(name, ...) next##name = dlsym(RTLD_NEXT, #name);
    EACH_NEW(RESOLVE)
    EACH_DELETE(RESOLVE)
    dlerror();
    errno = saved_errno;
    __atomic_store_n(&is_resolved, true, __ATOMIC_RELEASE);
}

#define HAS_NEXT(name) (__builtin_expect(next##name != NULL, 1) || (resolve(), next##name != NULL))

static void *allocate_plainly(size_t size, size_t alignment) {
    if (alignment <= _Alignof(max_align_t))
        return malloc(size ?: 1);
    void *block;
    return posix_memalign(&block, alignment, size ?: 1) == 0 ? block : NULL;
}

static void *find_in_library(const char *library, const char *name) {
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *function = handle ? dlsym(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    return function;
}

// The definition that the caller would have had, which knows how to run the new-handler and throw.
static void *find_hidden(const char *name, const void *caller, const void *ours) {
    Dl_info info;
    void *function = dladdr(caller, &info) ? find_in_library(info.dli_fname, name) : NULL;
    if (!function || function == ours)
        function = find_in_library("libstdc++.so.6", name) ?: find_in_library("libc++.so.1", name);
    if (!function)
        abort(); // As an uncaught bad_alloc does.
    return function;
}

#define DEFINE_NEW(name, parameters, arguments, alignment)                                         \
    void *name parameters {                                                                        \
        if (HAS_NEXT(name)) {                                                                      \
            uint64_t before = bytes_counted;                                                       \
            return note_allocation(next##name arguments, size, before);                            \
        }                                                                                          \
        void *block = allocate_plainly(size, alignment);                                           \
        if (block)                                                                                 \
            return block;                                                                          \
        __typeof__(name) *hidden = find_hidden(#name, __builtin_return_address(0), name);          \
        return hidden arguments;                                                                   \
    }
EACH_NEW(DEFINE_NEW)

#define DEFINE_DELETE(name, parameters, arguments)                                                 \
    void name parameters {                                                                         \
        note_free(block);                                                                          \
        if (HAS_NEXT(name))                                                                        \
            next##name arguments;                                                                  \
        else                                                                                       \
            free(block);                                                                           \
    }
EACH_DELETE(DEFINE_DELETE)

// NOLINTEND(bugprone-macro-parentheses)
