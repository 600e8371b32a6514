// The allocation contexts of one binary, as a recording holds them. A context is a call stack,
// reduced to its return addresses in that binary. Its figures are whole numbers that merge by sum,
// minimum or maximum. They are evidence and not yet a verdict, so that merged recordings prove more
// than each alone. docs/memory.md gives the section's layout.
#pragma once

#include "core/cursor.h"
#include "core/error.h"

#define COUNTER_HEAP_SAMPLES "heap.samples"
#define COUNTER_HEAP_LOST "heap.lost"

enum {
    HEAP_MAX_DEPTH = 128,
    HEAP_BLOCKS_UNIT = 1 << 10, // Fixed point: this much is one.
    HEAP_RATE_UNIT = 1 << 20,
};

// A sampled block of `size` bytes that lived for `t` stands for `w` blocks of the program.
enum heap_field {
    HEAP_SAMPLES,     // Sampled blocks. Never zero.
    HEAP_BLOCKS,      // w, in HEAP_BLOCKS_UNIT.
    HEAP_BYTES,       // w * size.
    HEAP_LIFETIME_US, // w * t.
    HEAP_TURNOVER,    // w / t, per second, in HEAP_RATE_UNIT.
    // The next ones cover only watched blocks: those of a process whose accesses were sampled.
    HEAP_WATCHED,       // Sampled blocks.
    HEAP_WATCHED_BYTES, // size.
    HEAP_EXPOSURE,      // size * t, in byte-milliseconds.
    HEAP_BLIND_SPOT,    // size * the accesses that one missed sighting may hide.
    HEAP_SIGHTINGS,     // Samples that touched the context, however many accesses each had.
    HEAP_ACCESSES,      // Estimated accesses to the sampled block.
    HEAP_ALL_ACCESSES,  // w * accesses.
    HEAP_DENSITY,       // w * accesses / size / t, per second, in HEAP_BLOCKS_UNIT.
    // Extremes among the sampled blocks.
    HEAP_MIN_SIZE,
    HEAP_MIN_LIFETIME_US,
    HEAP_MAX_SIZE,
    HEAP_MAX_LIFETIME_US,
    HEAP_FIELDS,
};

struct heap_figures {
    uint64_t of[HEAP_FIELDS];
};

struct heap_context {
    struct heap_figures figures;
    size_t depth;
    const uint64_t *stack; // File offsets, the innermost first.
};

// All zeros is an empty set.
struct heap_contexts {
    GHashTable *by_stack;
};

void heap_figures_merge(struct heap_figures *into, const struct heap_figures *from,
                        uint64_t weight);

void heap_contexts_deinit(struct heap_contexts *contexts);
size_t heap_contexts_size(const struct heap_contexts *contexts);
bool heap_contexts_hold(const struct heap_contexts *contexts, const struct heap_context *context);

// Copies the context, whose depth is 1 to HEAP_MAX_DEPTH, or adds to the one with the same stack.
void heap_contexts_add(struct heap_contexts *contexts, const struct heap_context *context,
                       uint64_t weight);
void heap_contexts_merge(struct heap_contexts *into, const struct heap_contexts *from,
                         uint64_t weight);

// The contexts (struct heap_context, borrowed) in order of their stacks.
GPtrArray *heap_contexts_sorted(const struct heap_contexts *contexts);

// The body of the recording's heap section. Equal sets give equal bytes.
void heap_contexts_encode(const struct heap_contexts *contexts, GString *out);

// Adds the section's contexts. Damage fails the cursor.
void heap_contexts_decode(struct heap_contexts *contexts, struct cursor *c);
