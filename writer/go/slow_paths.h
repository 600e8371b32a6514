// Go inlines all calls that are hot by their share of the whole profile. A rare call in a very hot
// function, such as the slow path of a lock, can pass that mark. Inlining it saves next to nothing,
// and makes the function too large to be inlined itself.
#pragma once

#include "writer/go/calls.h"

// Removes each edge that is taken in under one of a hundred calls of its caller.
void go_calls_drop_slow_paths(go_calls *calls);
