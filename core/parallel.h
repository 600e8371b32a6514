// Spreads independent items of work over threads.
#pragma once

#include <stddef.h>

enum { PARALLEL_MAX_WORKERS = 8 };

// As many workers as are wanted and have a processor: from 1 to PARALLEL_MAX_WORKERS.
size_t parallel_workers(size_t wanted);

// One worker's items come one after another, so state kept by `worker` needs no lock.
typedef void parallel_fn(void *context, size_t worker, size_t item);

// Calls `run` for each item below `items`, and returns when all are done. Worker 0 is the calling
// thread. If another cannot be started, the rest take its share.
void parallel_for(size_t workers, size_t items, parallel_fn *run, void *context);
