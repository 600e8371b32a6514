// Keeps Ctrl-Z on fdotap from freezing a thread that it holds. While look-ahead runs, the stop
// signals of job control get a handler that lets the holds in progress end, and then stops the
// process as the signal would have. A signal that the application handles or ignores is left alone.
#pragma once

#include <stdbool.h>

// Calls nest, and may come from any thread.
void suspension_guard_begin(void);
void suspension_guard_end(void);

// Bracket each hold. False if the process is about to stop: then do not begin one.
bool suspension_defer(void);
void suspension_allow(void);
