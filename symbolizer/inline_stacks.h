// Addresses to inline stacks, in one batch: each unit that holds an address is walked once, and its
// line program is run once. The facts are raw. Offsets, masks and the meaning of discriminators
// belong to the writers.
//
// Addresses share scopes, so a scope's pointer, or its index, can key a writer's own tables:
//
//     for (const struct inline_scope *s = location->scope; s; s = s->caller)
//
// The innermost frame is at the location's position. Each outer frame is at the `call` position of
// the scope inside it.
#pragma once

#include "symbolizer/debug_info.h"

#define INLINE_MAX_DEPTH 1000 // Of nested DWARF entries. A unit that goes deeper counts as corrupt.

struct code_range {
    uint64_t start, end; // The end is not included.
};

// One out-of-line copy of a function.
struct code_function {
    const struct code_range *ranges; // In DWARF's order. A hot/cold pair has two.
    size_t range_count;
    uint64_t entry;       // DW_AT_entry_pc, DW_AT_low_pc, or the start of the first range.
    const char *producer; // Of its unit; "" if unknown.
};

struct source_position {
    uint32_t line; // 0 is the compiler's "no source line".
    uint32_t column;
    uint32_t discriminator;
    const char *file; // Only with INLINE_STACKS_FILES, and NULL if unknown.
};

// A function's body: out of line, or one inlined instance.
struct inline_scope {
    const struct inline_scope *caller;    // NULL for the out-of-line function.
    const struct code_function *function; // The out-of-line function around it.
    const char *linkage_name, *name;      // The first may be NULL; the second is "" if unknown.
    const char *decl_file;       // The file that defines it, with INLINE_STACKS_FILES. May be NULL.
    uint32_t decl_line;          // 0 if unknown.
    uint32_t depth;              // The number of callers.
    uint32_t index;              // Below inline_stacks.scope_count, and above its caller's.
    struct source_position call; // Where the caller calls it. Zeros without a caller.
    // GCC gives lambdas no decl_line. With INLINE_STACKS_STATEMENTS, this stands in. Else NULL.
    const struct source_position *opening;
};

struct source_location {
    const struct inline_scope *scope; // The innermost, or NULL if no function covers the address.
    struct source_position position;
};

// A statement begins just before the address, whichever statement the instruction there belongs to.
// DWARF does not say in which scope.
struct source_statement {
    size_t index; // Of the address.
    struct source_position position;
};

typedef struct inline_stacks {
    struct source_location *locations; // One for each address, in their order.
    size_t count, scope_count;
    GArray *statements;             // struct source_statement, in the order of the line programs.
    struct inline_storage *storage; // Everything pointed to; it does not need the debug_info.
} inline_stacks;

enum inline_stacks_flags {
    INLINE_STACKS_FILES = 1 << 0,          // Also give file names, as full paths.
    INLINE_STACKS_FUNCTIONS_ONLY = 1 << 1, // Only out-of-line scopes, and no positions: faster.
    // A missing .dwo costs its unit, with a warning, instead of failing the call. For views, which
    // can live with holes that a profile should not have.
    INLINE_STACKS_BEST_EFFORT = 1 << 2,
    // For GCC's units, also give statements and file names. Other compilers mark no statements.
    INLINE_STACKS_STATEMENTS = 1 << 3,
    // Where g++ gave a function no linkage name, give the one that Clang would, if DWARF tells it.
    INLINE_STACKS_CLANG_NAMES = 1 << 4,
};

// `addresses` are link-time addresses in ascending order, and may repeat. Fails as
// debug_info_require does, and if an address lies in a unit whose .dwo is missing. A corrupt unit
// gets one warning for each debug_info, and its addresses get no scope.
fdotap_error *inline_stacks_find(debug_info *info, const uint64_t *addresses, size_t count,
                                 unsigned flags, inline_stacks **ret);
void inline_stacks_free(inline_stacks *stacks);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(inline_stacks, inline_stacks_free)

// Fails, with the compiler flag that fixes it, if the scopes found have no declaration lines, so
// that no line offset can be computed. Warns if that holds for only some of the units.
fdotap_error *inline_stacks_require_decl_lines(const inline_stacks *stacks, const elf_file *binary);

// The name that profiles use.
static inline const char *inline_scope_name(const struct inline_scope *scope) {
    return scope->linkage_name ? scope->linkage_name : scope->name;
}
