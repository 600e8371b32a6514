#include "core/thread.h"

#include <signal.h>

fdotap_error *thread_start(const char *name, GThreadFunc run, void *argument, GThread **ret) {
    sigset_t every, before;
    sigfillset(&every);
    pthread_sigmask(SIG_BLOCK, &every, &before);
    g_autoptr(GError) cause = NULL;
    *ret = g_thread_try_new(name, run, argument, &cause);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (*ret)
        return NULL;
    return error_with_hint(
        error_new(FDOTAP_ERR_SYSTEM, "cannot start the %s thread: %s", name, cause->message),
        "raise the limit on processes (ulimit -u, or the cgroup's pids.max) or on memory");
}
