// The table in which Go's runtime looks up its own functions (the "pclntab"), as Go 1.20 and later
// write it. Stripping keeps it. It is read in place, one question at a time, and every read is
// checked. A table holds no changing state, so threads may share one.
//
//     header     magic, PC unit, word size, counts, and the offsets of the five parts below
//     names      NUL-ended function names
//     units      for each compilation unit, the offsets of its files
//     files      NUL-ended paths
//     runs       "PC tables", each of which gives a value to every address of one function
//     functions  (entry, offset of its record) by address, the end of the code, then the records
//
// All addresses are link-time addresses.
#pragma once

#include "core/elf_file.h"

struct go_table {
    struct cursor names, units, files, runs, functions;
    struct cursor function_data; // The linker's "go:func.*", which holds the inline trees.
    uint64_t text_start;
    uint32_t function_count;
    uint8_t pc_unit;
};

// False if the file has no table of Go 1.20 or later. The table points into `binary`.
bool go_table_open(const elf_file *binary, struct go_table *ret);

enum go_function_flags {
    GO_FUNCTION_TOP_FRAME = 1 << 0, // No caller lies above it, as with runtime.goexit.
    GO_FUNCTION_WRITES_SP = 1 << 1, // It switches stacks, so its frame size cannot be trusted.
};

// What a function's PC tables give for an address.
enum go_property {
    GO_FRAME_SIZE,   // How far the stack pointer is below its value at the entry.
    GO_FILE,         // For go_function_file.
    GO_LINE,         // In the innermost inlined function.
    GO_INLINED_CALL, // For go_function_inlined_call, or -1 in the function's own code.
    GO_PROPERTY_COUNT,
};

struct go_function {
    uint64_t entry, end; // The end is the next function's entry, so it includes padding.
    const char *name;    // As the linker spells it, such as "main.(*T).Method".
    uint32_t start_line; // Of the keyword `func`.
    uint8_t kind;        // Go's FuncID: 0 for ordinary code. Other values vary with the release.
    uint8_t flags;       // enum go_function_flags.
    // Private: offsets into the table's parts.
    uint32_t unit, inline_tree, runs[GO_PROPERTY_COUNT];
};

// Functions are numbered by address. False if the record is damaged.
bool go_table_function(const struct go_table *table, size_t index, struct go_function *ret);

// The function that covers an address. False if there is none, or if its record is damaged.
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *ret);

// Walks one property of a function. After each step, `value` holds up to the address `end`.
struct go_runs {
    uint64_t end;
    int32_t value;
    // The rest is private.
    struct cursor bytes;
    uint64_t limit;
    uint64_t steps_left; // Keeps runs without length from making a walk endless.
    uint8_t pc_unit;
    bool has_started;
};
struct go_runs go_function_runs(const struct go_table *table, const struct go_function *function,
                                enum go_property property);
bool go_runs_next(struct go_runs *runs);

// GO_FRAME_SIZE at one address. On x86-64, the return address lies at the stack pointer plus this.
bool go_function_frame_size(const struct go_table *table, const struct go_function *function,
                            uint64_t address, uint32_t *ret);

// The path for a value of GO_FILE, or NULL.
const char *go_function_file(const struct go_table *table, const struct go_function *function,
                             int32_t file);

struct go_inlined_call {
    const char *name; // Of the callee, as are the next two.
    uint32_t start_line;
    uint8_t kind;
    uint64_t call_address; // An address whose properties are those of the call in its caller.
};

// Takes a value of GO_INLINED_CALL. False if the tree is damaged.
bool go_function_inlined_call(const struct go_table *table, const struct go_function *function,
                              int32_t index, struct go_inlined_call *ret);
