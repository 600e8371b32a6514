// One thread's way into the DWARF. It opens units, keeps them and their abbreviations for the
// references that cross units, and holds the first damage found.
#pragma once

#include "core/array.h"
#include "symbolizer/dwarf/entry.h"

DEFINE_ARRAY(offset_array, uint64_t);

// A file and where its units start. It does not change, so threads share it.
typedef struct unit_list {
    dwarf_file *file;
    offset_array *starts; // Ascending. Empty for a package, whose units do not refer to each other.
} unit_list;

// Follows the chain of units, in which each one's length leads to the next. A bad length hides all
// later units, so it is an error.
fdotap_error *unit_list_open(const elf_file *elf, enum dwarf_part part, unit_list **ret);
void unit_list_free(unit_list *list);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(unit_list, unit_list_free)

struct unit_place {
    const unit_list *list;
    uint64_t start;
    // In a package, where the unit's shares of the other sections start.
    uint64_t abbrev_start, str_offsets_start, rnglists_start;
};

typedef struct dwarf_reader {
    const unit_list *supplement; // Or NULL.
    struct dwarf_damage damage;
    GHashTable *units, *tables;            // By the address of their first byte.
    uint64_t info_released, line_released; // For dwarf_file_advance.
} dwarf_reader;

dwarf_reader *dwarf_reader_new(const unit_list *supplement);
void dwarf_reader_free(dwarf_reader *reader);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(dwarf_reader, dwarf_reader_free)

// Call it between jobs. It forgets the damage, and earlier units and entries become invalid.
void dwarf_reader_reset(dwarf_reader *reader);

// Gives the unit's first entry. `skeleton` is that of a split unit, or NULL. False if it is
// damaged.
bool dwarf_reader_open(dwarf_reader *reader, const struct unit_place *place,
                       const dwarf_unit *skeleton, struct entry *ret);

// Reads the entry that a field refers to. `ret` may be `entry`. False if it is damaged.
bool dwarf_reader_follow(dwarf_reader *reader, const struct entry *entry, enum field field,
                         struct entry *ret);
