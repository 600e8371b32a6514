// Walking DWARF's tree of entries, and reading what it says about functions.
#pragma once

#include "symbolizer/dwarf/reader.h"

enum entry_step { ENTRY_SKIP, ENTRY_ENTER, ENTRY_STOP };

// `*state` comes from the entry's parent, and what is left there goes to its children.
typedef enum entry_step entry_visit_fn(const struct entry *entry, void **state, void *context);

// Visits what is below `parent`, in the file's order, in linear time whether or not the producer
// wrote sibling links. It stops at the first damage, which is noted in the unit.
void entries_walk(const struct entry *parent, entry_visit_fn *visit, void *context);

// Whether an entry with this tag can have a function's definition below it.
bool tag_may_hold_functions(uint32_t tag);

// What a function's entry says about its source, itself or through its abstract origin and its
// specification. The nearest value wins, so a definition's line beats its declaration's.
struct declaration {
    const char *linkage_name, *name;
    uint32_t line;
    uint64_t file;
    const dwarf_unit *file_unit; // Whose line table `file` counts in; NULL if there is no file.
};

struct declaration entry_declaration(dwarf_reader *reader, const struct entry *entry);

// False for a compiler's unit that has nothing but a line table and bare function names.
bool unit_has_decl_lines(dwarf_reader *reader, const struct entry *head);
