// Walking DWARF's tree of entries, and reading the few attributes that we need.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

enum entry_step { ENTRY_SKIP, ENTRY_ENTER, ENTRY_STOP };

// `*state` comes from the entry's parent, and what is left there goes to its children.
typedef enum entry_step entry_visit_fn(Dwarf_Die *entry, int tag, void **state, void *context);

// Visits what is below `parent`, in the file's order, in linear time whether or not the producer
// wrote sibling links. Returns what is wrong with the tree, or NULL.
const char *entries_walk(Dwarf_Die *parent, entry_visit_fn *visit, void *context);

// The entry's own attribute: 0 or NULL if it has none.
uint64_t entry_number(Dwarf_Die *entry, unsigned attribute);
const char *entry_string(Dwarf_Die *entry, unsigned attribute);

// Whether it has address attributes. This reads only its abbreviation.
bool entry_has_code(Dwarf_Die *entry);

// Whether an entry with this tag can have a function's definition below it.
bool tag_may_hold_functions(int tag);

// What a function's entry says about its source, itself or through its abstract origin and its
// specification. The nearest value wins, so a definition's line beats its declaration's.
struct declaration {
    const char *linkage_name, *name;
    uint32_t line;
    uint64_t file;
    Dwarf_CU *file_unit; // Whose line table `file` counts in; NULL if there is no file.
};

// False if a reference or a name leads nowhere.
bool entry_declaration(Dwarf_Die *entry, struct declaration *ret);

// Like dwarf_formref_die.
bool entry_follow(Dwarf_Attribute *reference, Dwarf_Die *ret);

// False for a compiler's unit that has nothing but a line table and bare function names.
bool unit_has_decl_lines(Dwarf_Die *unit);
