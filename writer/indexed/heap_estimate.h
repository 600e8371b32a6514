// Turns the evidence on one allocation context into the figures that an instrumented run would have
// written. Counts, sizes and lifetimes are plain estimates. The access density, by which Clang
// calls a context cold, is an upper bound instead, so that thin evidence makes nothing cold. Nor
// does it make anything hot. docs/memory.md explains the method.
#pragma once

#include "core/heap_contexts.h"
#include "writer/indexed/memprof.h"

// The most that doubt alone makes of a density: far from both of Clang's thresholds.
#define UNPROVEN_DENSITY 100.0

struct memprof_block heap_estimate(const struct heap_figures *figures);
