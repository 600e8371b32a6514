// Ends the program with a message and status 1 when an allocation fails. GLib would crash instead,
// since it needs memory to report the failure, and some other libraries would go on without the
// data. So the program stands in front of the allocator, whichever that is. No output is left half
// written: until its commit, a file has no name.
#include <dlfcn.h>
#include <errno.h>
#include <glib.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

// Sanitizers stand there already.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define HAS_SANITIZER
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define HAS_SANITIZER
#endif
#endif

#ifndef HAS_SANITIZER

#define EXPORTED __attribute__((visibility("default")))

#ifdef FDOTAP_STATIC

// One file cannot have two functions of a name, so the linker redirects the calls (--wrap).
#define IN_FRONT_OF(name) wrap_##name
#define DECLARE(name)                                                                              \
    typeof(name) wrap_##name __asm__("__wrap_" #name), real_##name __asm__("__real_" #name)
#define FIND_NEXT(name) real_##name
DECLARE(malloc);
DECLARE(calloc);
DECLARE(realloc);
DECLARE(posix_memalign);
DECLARE(g_try_malloc);

#else

#define IN_FRONT_OF(name) name
#define FIND_NEXT(name) dlsym(RTLD_NEXT, #name)

#endif

static struct {
    typeof(malloc) *malloc;
    typeof(calloc) *calloc;
    typeof(realloc) *realloc;
    typeof(posix_memalign) *posix_memalign;
} next;

// The first allocation comes before any thread starts.
static void find_allocator(void) {
    if (G_LIKELY(next.malloc))
        return;
    next.calloc = FIND_NEXT(calloc);
    next.realloc = FIND_NEXT(realloc);
    next.posix_memalign = FIND_NEXT(posix_memalign);
    next.malloc = FIND_NEXT(malloc);
}

G_NORETURN static void give_up(void) {
    static const char message[] =
        "fdotap: error: out of memory\n"
        "fdotap: hint: raise the limit (ulimit -v, ulimit -d), or give fewer or smaller inputs\n";
    G_GNUC_UNUSED ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    _exit(EXIT_FAILURE);
}

static void *required(void *block, bool is_empty) {
    if (!block && !is_empty)
        give_up();
    return block;
}

EXPORTED void *IN_FRONT_OF(malloc)(size_t size) {
    find_allocator();
    return required(next.malloc(size), size == 0);
}

EXPORTED void *IN_FRONT_OF(calloc)(size_t nmemb, size_t size) {
    find_allocator();
    return required(next.calloc(nmemb, size), nmemb == 0 || size == 0);
}

EXPORTED void *IN_FRONT_OF(realloc)(void *ptr, size_t size) {
    find_allocator();
    return required(next.realloc(ptr, size), size == 0);
}

EXPORTED int IN_FRONT_OF(posix_memalign)(void **memptr, size_t alignment, size_t size) {
    find_allocator();
    int errnum = next.posix_memalign(memptr, alignment, size);
    if (errnum == ENOMEM)
        give_up();
    return errnum;
}

// Its callers have a better message, which names the file.
EXPORTED void *IN_FRONT_OF(g_try_malloc)(gsize n_bytes) {
    find_allocator();
    return n_bytes ? next.malloc(n_bytes) : NULL;
}

#endif
