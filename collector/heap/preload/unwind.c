#include "collector/heap/preload/unwind.h"

#include <setjmp.h>
#include <unwind.h>

// The bounds of our own code, from the linker.
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char _etext[] __attribute__((visibility("hidden")));

static __thread struct {
    uint64_t *stack;
    size_t depth, steps_left;
    sigjmp_buf *end;
} walk;

const void *__real__Unwind_Find_FDE(void *address, void *bases);
const void *__wrap__Unwind_Find_FDE(void *address, void *bases);

// Where the unwinder finds no table, it reads the code to see if it returns from a signal. At the
// root of a coroutine's stack that address can be anything, so the walk ends before it looks.
const void *__wrap__Unwind_Find_FDE(void *address, void *bases) {
    const void *entry = __real__Unwind_Find_FDE(address, bases);
    if (!entry)
        siglongjmp(*walk.end, 1);
    return entry;
}

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *unused) {
    uintptr_t address = _Unwind_GetIP(context);
    if (address && (address < (uintptr_t)__ehdr_start || address >= (uintptr_t)_etext))
        walk.stack[walk.depth++] = address;
    return --walk.steps_left ? _URC_NO_REASON : _URC_END_OF_STACK;
}

size_t unwind_stack(uint64_t *stack, size_t max_depth) {
    sigjmp_buf end;
    walk = (__typeof__(walk)){stack, 0, max_depth, &end};
    if (sigsetjmp(end, 0) == 0)
        _Unwind_Backtrace(add_frame, NULL);
    walk.end = NULL;
    return walk.depth;
}
