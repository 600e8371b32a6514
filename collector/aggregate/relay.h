// Hands events, in their order, to a sink that runs on a thread of its own. So reading a long file
// and counting its samples overlap. A short stream starts no thread.
#pragma once

#include "collector/events.h"

typedef struct relay relay;

relay *relay_new(struct event_sink *next);
// Events since the last flush may be lost.
void relay_free(relay *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(relay, relay_free)

struct event_sink *relay_sink(relay *self);

// Returns when the next sink has taken every event so far. It is then idle until more are emitted.
void relay_flush(relay *self);
