// Warnings and notes from the library. They are dropped until a handler is set.
#ifndef FDOTAP_LOG_H
#define FDOTAP_LOG_H

#include <fdotap/error.h>

enum fdotap_log_level {
    FDOTAP_LOG_WARNING = 1,  // The result may not be what the user expects.
    FDOTAP_LOG_INFO = 2,     // A choice that was made, or a result.
    FDOTAP_LOG_PROGRESS = 3, // What is going on now. The next message replaces it.
};

// May be called from any thread, but never from two at once. `message` has no final newline.
typedef void fdotap_log_fn(enum fdotap_log_level level, const char *message, void *context);

// Sets the handler for the whole process. NULL drops messages again.
FDOTAP_API void fdotap_set_log_handler(fdotap_log_fn *handler, void *context);

#endif
