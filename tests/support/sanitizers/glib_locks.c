// Tells ThreadSanitizer of GLib's locks, queues and counts of references, which it cannot see in a
// library that is not instrumented. cmake/parts/sanitizers.cmake links our calls to these.
#include <glib.h>
#include <sanitizer/tsan_interface.h>

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
#define WRAP(type, name, parameters)                                                               \
    type __real_##name parameters;                                                                 \
    type __wrap_##name parameters;                                                                 \
    type __wrap_##name parameters
// NOLINTEND(bugprone-macro-parentheses)

WRAP(void, g_mutex_lock, (GMutex * mutex)) {
    __real_g_mutex_lock(mutex);
    __tsan_acquire(mutex);
}

WRAP(void, g_mutex_unlock, (GMutex * mutex)) {
    __tsan_release(mutex);
    __real_g_mutex_unlock(mutex);
}

WRAP(gboolean, g_cond_wait_until, (GCond * condition, GMutex *mutex, gint64 end)) {
    __tsan_release(mutex);
    gboolean is_signalled = __real_g_cond_wait_until(condition, mutex, end);
    __tsan_acquire(mutex);
    return is_signalled;
}

WRAP(void, g_async_queue_push, (GAsyncQueue * queue, void *item)) {
    __tsan_release(queue);
    __real_g_async_queue_push(queue, item);
}

WRAP(void, g_async_queue_push_front, (GAsyncQueue * queue, void *item)) {
    __tsan_release(queue);
    __real_g_async_queue_push_front(queue, item);
}

WRAP(void *, g_async_queue_pop, (GAsyncQueue * queue)) {
    void *item = __real_g_async_queue_pop(queue);
    __tsan_acquire(queue);
    return item;
}

WRAP(void *, g_async_queue_try_pop, (GAsyncQueue * queue)) {
    void *item = __real_g_async_queue_try_pop(queue);
    __tsan_acquire(queue);
    return item;
}

WRAP(void *, g_async_queue_timeout_pop, (GAsyncQueue * queue, guint64 timeout)) {
    void *item = __real_g_async_queue_timeout_pop(queue, timeout);
    __tsan_acquire(queue);
    return item;
}

static _Thread_local GDestroyNotify clear_box;

static void acquire_and_clear(void *box) {
    __tsan_acquire(box);
    if (clear_box)
        clear_box(box);
}

WRAP(void, g_atomic_rc_box_release_full, (void *box, GDestroyNotify clear)) {
    clear_box = clear;
    __tsan_release(box);
    __real_g_atomic_rc_box_release_full(box, acquire_and_clear);
}

WRAP(gboolean, g_once_init_enter, (volatile void *place)) {
    gboolean is_first = __real_g_once_init_enter(place);
    __tsan_acquire((void *)place);
    return is_first;
}

WRAP(void, g_once_init_leave, (volatile void *place, gsize value)) {
    __tsan_release((void *)place);
    __real_g_once_init_leave(place, value);
}

struct once_call {
    void *status; // g_once reads it inline, with an acquire that the sanitizer sees.
    GThreadFunc run;
    void *argument;
};

static void *run_and_release(void *argument) {
    const struct once_call *call = argument;
    void *result = call->run(call->argument);
    __tsan_release(call->status);
    return result;
}

WRAP(void *, g_once_impl, (GOnce * once, GThreadFunc run, void *argument)) {
    struct once_call call = {.status = (void *)&once->status, .run = run, .argument = argument};
    void *result = __real_g_once_impl(once, run_and_release, &call);
    __tsan_acquire(call.status);
    return result;
}

// What GLib does under its own locks, such as interning a string, would look like a race.
// NOLINTNEXTLINE(readability-redundant-declaration): only Clang's header has it.
__attribute__((visibility("default"))) const char *__tsan_default_suppressions(void);
const char *__tsan_default_suppressions(void) {
    return "called_from_lib:libglib-2.0.so\n";
}
