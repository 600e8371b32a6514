#include "cli/optimize/echo.h"

#include "core/thread.h"

#include <stdatomic.h>
#include <unistd.h>

enum { INTERVAL_US = 20000 };

struct echo {
    int files[STREAMS], destinations[STREAMS];
    off_t copied[STREAMS];
    atomic_bool should_end;
    GThread *thread;
};

static void copy_news(echo *self) {
    char chunk[1 << 14];
    for (int stream = 0; stream < STREAMS; stream++) {
        ssize_t size;
        while ((size = pread(self->files[stream], chunk, sizeof chunk, self->copied[stream])) > 0 &&
               (size = write(self->destinations[stream], chunk, size)) > 0)
            self->copied[stream] += size;
    }
}

static void *follow(void *context) {
    echo *self = context;
    while (!self->should_end) {
        g_usleep(INTERVAL_US);
        copy_news(self);
    }
    copy_news(self);
    return NULL;
}

fdotap_error *echo_start(const int files[STREAMS], const int destinations[STREAMS], echo **ret) {
    g_autofree echo *self = g_new0(echo, 1);
    memcpy(self->files, files, sizeof self->files);
    memcpy(self->destinations, destinations, sizeof self->destinations);
    TRY(thread_start("echo", follow, self, &self->thread));
    *ret = g_steal_pointer(&self);
    return NULL;
}

void echo_finish(echo *self) {
    self->should_end = true;
    g_thread_join(self->thread);
    g_free(self);
}
