// Allocates through every function that the heap library wraps, each from a function of its own and
// with a size of its own. Every block is freed at once, but for that of `kept`.
#include <cerrno>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <initializer_list>
#include <malloc.h>
#include <new>

static void *volatile escape;

template <typename T> static T *seen(T *block, uintptr_t alignment = 8) {
    escape = block;
    if (!block || reinterpret_cast<uintptr_t>(block) % alignment)
        abort();
    return block;
}

#define FORM(name, ...)                                                                            \
    extern "C" __attribute__((noinline)) void name() {                                             \
        __VA_ARGS__;                                                                               \
        escape = nullptr;                                                                          \
    }

constexpr std::align_val_t wide{256};
using std::nothrow;

FORM(by_malloc, free(seen(malloc(1001))))
FORM(by_calloc, free(seen(calloc(2, 501))))
FORM(by_realloc, free(seen(realloc(escape, 1003))))
FORM(by_reallocarray, free(seen(reallocarray(escape, 4, 251))))
FORM(by_posix_memalign, void *block;
     free(seen(posix_memalign(&block, 256, 1005) ? nullptr : block)))
FORM(by_memalign, free(seen(memalign(256, 1006), 256)))
FORM(by_valloc, free(seen(valloc(1007), 4096)))
FORM(by_aligned_alloc, free(seen(aligned_alloc(16, 1008), 16)))
FORM(by_new, operator delete(seen(operator new(1009))))
FORM(by_new_array, operator delete[](seen(operator new[](1010))))
FORM(by_nothrow, operator delete(seen(operator new(1011, nothrow)), nothrow))
FORM(by_nothrow_array, operator delete[](seen(operator new[](1012, nothrow)), nothrow))
FORM(by_aligned, operator delete(seen(operator new(1013, wide), 256), wide))
FORM(by_aligned_array, operator delete[](seen(operator new[](1014, wide), 256), wide))
FORM(by_both, operator delete(seen(operator new(1015, wide, nothrow), 256), wide, nothrow))
FORM(by_both_array, operator delete[](seen(operator new[](1016, wide, nothrow)), wide, nothrow))
FORM(by_sized, operator delete(seen(operator new(1017)), 1017))
FORM(by_sized_array, operator delete[](seen(operator new[](1018)), 1018))
FORM(by_sized_aligned, operator delete(seen(operator new(1019, wide)), 1019, wide))
FORM(by_sized_aligned_array, operator delete[](seen(operator new[](1020, wide)), 1020, wide))
FORM(kept, seen(malloc(1021)))

static int handler_calls;

static bool fails_as_it_should() {
    volatile size_t too_much = SIZE_MAX / 4;
    errno = 0;
    if ((escape = malloc(too_much)) || errno != ENOMEM ||
        (escape = operator new(too_much, nothrow)))
        return false;
    std::set_new_handler([] {
        handler_calls++;
        std::set_new_handler(nullptr);
    });
    try {
        escape = operator new(too_much);
    } catch (const std::bad_alloc &) {
        return handler_calls == 1;
    }
    return false;
}

extern "C" int allocate_in_all_forms() {
    if (!fails_as_it_should())
        return 1;
    escape = nullptr;
    for (auto form : {by_malloc,
                      by_calloc,
                      by_realloc,
                      by_reallocarray,
                      by_posix_memalign,
                      by_memalign,
                      by_valloc,
                      by_aligned_alloc,
                      by_new,
                      by_new_array,
                      by_nothrow,
                      by_nothrow_array,
                      by_aligned,
                      by_aligned_array,
                      by_both,
                      by_both_array,
                      by_sized,
                      by_sized_array,
                      by_sized_aligned,
                      by_sized_aligned_array,
                      kept})
        form();
    errno = EDOM;
    by_malloc();
    if (errno != EDOM)
        return 2;
    timespec pause = {0, 300 * 1000 * 1000};
    nanosleep(&pause, nullptr);
    return 0;
}

int main() {
    return allocate_in_all_forms();
}
