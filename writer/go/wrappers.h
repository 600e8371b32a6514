// Go's compiler generates wrappers, as for a method that is called through a pointer, a method
// value or a deferred call. Its own stacks leave them out, and so it looks for the function behind
// them.
#pragma once

#include "writer/go/calls.h"

// Turns caller -> wrapper -> callee into caller -> callee. A wrapper with several callees shares
// its calls among them, and one with none stays.
void go_calls_skip_wrappers(go_calls *calls);
