// A decoder for .debug_line, versions 2 to 5, that streams rows and stores no table.
//
// libdw's decoder does not serve. It sorts all rows of a unit into one array, which interleaves the
// sequences of discarded functions with live ones, and it refuses or cuts discriminators of more
// than 24 bits, which flow-sensitive profiles use.
#pragma once

#include "core/cursor.h"

struct line_sections {
    struct cursor line, line_str, str;
};

struct line_table {
    struct line_sections sections;
    uint16_t version;
    uint8_t offset_size, instruction_size, line_range, opcode_base;
    int8_t line_base;
    bool default_is_statement;
    const uint8_t *operand_counts; // Of the standard opcodes, from 1.
    struct cursor file_tables, program;
};

// Reads the header at `offset`. False if it is damaged.
bool line_table_open(const struct line_sections *sections, uint64_t offset, struct line_table *ret);

// Of several rows at one address the last has the code. The others come out, with `end` equal to
// `start`, only if they begin a statement.
struct line_row {
    uint64_t sequence_start, start, end;
    uint32_t file, line, column, discriminator;
    uint32_t view; // The number of earlier rows at this address.
    bool is_statement;
};
typedef void line_row_fn(const struct line_row *row, void *context);

// Visits the rows in the program's order. A sequence that runs backwards ends there. False if the
// program is damaged.
bool line_table_run(const struct line_table *table, line_row_fn *visit, void *context);

// A table's file names. Paths are put together when first asked for.
typedef struct line_files line_files;

// Damage only shortens the list. `directory` is the unit's, and may be NULL.
line_files *line_files_new(const struct line_table *table, const char *directory);
void line_files_free(line_files *files);

// The path, kept in `strings`, or NULL if there is no such file.
const char *line_files_path(line_files *files, uint64_t index, GStringChunk *strings);
