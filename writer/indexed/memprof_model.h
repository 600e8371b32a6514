// The inside of the MemProf model, for the code that reads, writes, merges and shows it.
#pragma once

#include "writer/indexed/memprof.h"

// LLVM's own profiler keeps 255 return addresses, each with its inlined frames.
#define MEMPROF_MAX_DEPTH 4096

// A set of fields, with bit N for field N.
#define MEMPROF_SCHEMA_FULL ((1u << MEMPROF_FIELD_END) - 2)
#define MEMPROF_SCHEMA_HOT_COLD                                                                    \
    (1u << MEMPROF_ALLOC_COUNT | 1u << MEMPROF_TOTAL_SIZE | 1u << MEMPROF_TOTAL_LIFETIME |         \
     1u << MEMPROF_TOTAL_LIFETIME_ACCESS_DENSITY)

extern const struct memprof_field_info {
    const char *name;
    uint8_t width; // Bytes in a file.
    enum { FIELD_SUM, FIELD_MIN, FIELD_MAX } combines_by;
} memprof_fields[MEMPROF_FIELD_END];

struct memprof_stack {
    struct memprof_frame frame; // The leaf.
    const struct memprof_stack *callers;
    uint32_t depth;
    uint64_t digest; // Of all frames. Orders stacks, whichever came first.
};

struct memprof_context {
    const struct memprof_stack *stack;
    struct memprof_block block;
};

struct memprof_call_site {
    const struct memprof_stack *stack; // The frames of one return address.
    GTree *callees;                    // Function ids as keys, or NULL.
};

struct memprof_record {
    uint64_t function;
    GTree *contexts, *call_sites; // By stack.
};

struct memprof_data {
    uint64_t accesses;
    GTree *locations; // struct memprof_location as keys.
};

struct memprof_location {
    const char *file; // In the profile's `files`.
    uint32_t line;
};

struct memprof {
    uint32_t schema;
    struct memprof_thresholds thresholds;
    GHashTable *stacks;
    GTree *records; // By function id.
    // Static data goes by its symbol, and a string literal by its hash.
    GTree *symbols, *literals;           // To struct memprof_data.
    GTree *cold_symbols, *cold_literals; // Sets. Ask memprof_is_cold_data about each.
    GHashTable *files;
};

enum memprof_summary_field {
    MEMPROF_SUMMARY_CONTEXTS,
    MEMPROF_SUMMARY_COLD_CONTEXTS,
    MEMPROF_SUMMARY_HOT_CONTEXTS,
    MEMPROF_SUMMARY_MAX_SIZE, // One for each enum memprof_class.
    MEMPROF_SUMMARY_END = MEMPROF_SUMMARY_MAX_SIZE + MEMPROF_CLASS_END,
};

#define TREE_FOR_EACH(node, tree)                                                                  \
    for (GTreeNode * (node) = g_tree_node_first(tree); (node); (node) = g_tree_node_next(node))

bool memprof_frame_equal(const struct memprof_frame *a, const struct memprof_frame *b);

// The stack with `frame` as its leaf. `callers` is NULL at the root.
const struct memprof_stack *memprof_push(memprof *profile, const struct memprof_stack *callers,
                                         const struct memprof_frame *frame);

void memprof_file_context(memprof *profile, uint64_t function, const struct memprof_stack *stack,
                          const struct memprof_block *block, uint64_t weight);
struct memprof_call_site *memprof_file_call_site(memprof *profile, uint64_t function,
                                                 const struct memprof_stack *stack);
void memprof_add_callee(struct memprof_call_site *site, uint64_t callee);

// `symbol` is NULL for a string literal, which `literal` then names.
struct memprof_data *memprof_add_data(memprof *profile, const char *symbol, uint64_t literal,
                                      uint64_t accesses);
void memprof_add_cold_literal(memprof *profile, uint64_t literal);

// Whether data that was listed as cold still is: whether no accesses to it are known.
bool memprof_is_cold_data(const memprof *profile, const char *symbol, uint64_t literal);

// The file's name for `memprof_add_location`, which lives as long as the profile.
const char *memprof_intern_file(memprof *profile, const char *file);
void memprof_add_location(struct memprof_data *data, const char *file, uint32_t line);

bool memprof_has_static_data(const memprof *profile);
bool memprof_is_empty(const memprof *profile);

// The block as a file holds it.
struct memprof_block memprof_narrow(const struct memprof_block *block);

// Counts each distinct stack once.
void memprof_summarize(const memprof *profile, uint64_t ret[MEMPROF_SUMMARY_END]);

// Refuses schemas that differ in a field by which Clang classifies.
fdotap_error *memprof_check_merge(const memprof *into, const memprof *from);
void memprof_merge(memprof *into, const memprof *from, uint64_t weight);
