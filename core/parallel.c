#include "core/parallel.h"

#include "core/thread.h"

#include <sched.h>
#include <stdatomic.h>

struct job {
    parallel_fn *run;
    void *context;
    size_t items;
    atomic_size_t next_item, next_worker;
};

size_t parallel_workers(size_t wanted) {
    // GLib 2.74 counts also the processors that a container or taskset keeps us from.
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
        wanted = MIN(wanted, (size_t)CPU_COUNT(&allowed));
    return CLAMP(wanted, 1, PARALLEL_MAX_WORKERS);
}

static void take_items(struct job *job, size_t worker) {
    for (size_t item; (item = job->next_item++) < job->items;)
        job->run(job->context, worker, item);
}

static void *help(void *argument) {
    struct job *job = argument;
    take_items(job, ++job->next_worker);
    return NULL;
}

void parallel_for(size_t workers, size_t items, parallel_fn *run, void *context) {
    struct job job = {run, context, items};
    GThread *threads[PARALLEL_MAX_WORKERS] = {0};
    for (size_t i = 1; i < workers; i++)
        fdotap_error_free(thread_start("worker", help, &job, &threads[i]));
    take_items(&job, 0);
    for (size_t i = 1; i < workers; i++)
        if (threads[i])
            g_thread_join(threads[i]);
}
