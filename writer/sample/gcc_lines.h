// How often each source line ran, for GCC. GCC applies a profile early, and gives each block the
// largest count of its statements. By then nothing has been copied, hoisted or merged, so the usual
// count of a line, that of its busiest instruction, is too low for code that was later copied and
// too high for code that was moved to a hotter place.
//
// GCC's line table also marks where each statement begins. Optimizations copy these marks with
// their blocks and never move them, so the counts at a statement's marks add up to its true count.
// Parts of a statement, such as the right side of &&, have no mark. Their conditional jumps and
// calls are the next best witnesses, as those are not run on speculation, and other instructions
// the last.
#pragma once

#include "writer/sample/executed_code.h"

// The major release in a DW_AT_producer string, or 0 if that is not GCC's.
unsigned gcc_release(const char *producer);

// The line that a function's offsets count from, or 0 if unknown.
static inline uint32_t first_line(const struct inline_scope *scope) {
    return scope->opening ? scope->opening->line : scope->decl_line;
}

// The key under which GCC looks a position of the scope up.
uint64_t gcc_place(const struct inline_scope *scope, const struct source_position *position);

struct line_count {
    const struct inline_scope *scope;
    uint64_t place, count;
    bool is_repeated; // A later statement of the same block has this count too.
};

// Gives struct line_count, by scope and place.
GArray *gcc_count_lines(const executed_code *code);
