// The one way to start a thread. Signals are the application's business, so the new thread has all
// of them blocked.
#pragma once

#include "core/error.h"

// End it with g_thread_join. `*ret` is NULL on an error.
fdotap_error *thread_start(const char *name, GThreadFunc run, void *argument, GThread **ret);
