// The compilation units of a debug file, and the code that each one covers. The index is made from
// the units' first entries: Clang writes no .debug_aranges, so a mixed binary's is incomplete.
//
// Results point into the files' mappings, so the index is counted by reference.
#pragma once

#include "symbolizer/dwarf/line_table.h"
#include "symbolizer/dwarf/ranges.h"
#include "symbolizer/dwarf/split.h"

struct indexed_unit {
    uint64_t start, size; // In .debug_info.
    bool is_split;
    bool was_reported; // The user has been warned about it.
};
DEFINE_ARRAY(indexed_unit_array, struct indexed_unit);

struct unit_range {
    uint64_t start, end;
    uint32_t unit;
};
DEFINE_ARRAY(unit_range_array, struct unit_range);

typedef struct unit_index {
    const char *path;
    unit_list *main, *supplement;
    split_files *split;
    indexed_unit_array *units; // Those that have code, in the file's order.
    unit_range_array *ranges;  // The live ones, by unit.
    range_array *code;         // The executable sections, sorted.
    size_t unreadable_units;
} unit_index;

// `supplement` is the file that dwz moved shared entries to, or NULL. Takes `split` over.
fdotap_error *unit_index_new(const elf_file *file, const elf_file *supplement, split_files *split,
                             unit_index **ret);
unit_index *unit_index_ref(unit_index *index);
void unit_index_unref(unit_index *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(unit_index, unit_index_unref)

// Whether a range or a line sequence that starts here describes real code. The linker leaves the
// entries of a discarded function in place, at or near address 0, where a large one overlaps the
// live code of a position-independent binary. Only its start gives it away.
bool unit_index_is_live(const unit_index *index, uint64_t start);

// Replaces `ranges` by the entry's live ones.
void unit_index_live_ranges(const unit_index *index, const struct entry *entry,
                            range_array *ranges);

// Warns, once for each unit, that it is left out.
void unit_report_damage(const unit_index *index, struct indexed_unit *unit,
                        const struct dwarf_damage *damage);

struct unit_entries {
    struct entry head; // In the main file. It has the ranges and the line table.
    struct entry tree; // It has the functions: the same entry, or that of the split unit.
};

// Resets the reader first. If the split unit cannot be had, `tree` is `head` beside the error.
fdotap_error *unit_open(const unit_index *index, dwarf_reader *reader,
                        const struct indexed_unit *unit, struct unit_entries *ret);

// Opens the line table that a unit's first entry names. False if there is none or it is damaged.
bool unit_line_table(const struct entry *head, struct line_table *ret);

// Visits the rows of that table. Damage is noted in the unit.
void unit_run_lines(const struct entry *head, line_row_fn *visit, void *context);

// The error for `count` units without declaration lines, of which one has this name and producer.
fdotap_error *unit_index_lacks_decl_lines(const unit_index *index, size_t count, const char *name,
                                          const char *producer);

// Fails as debug_info_require does. The index is borrowed.
fdotap_error *debug_info_units(debug_info *info, unit_index **ret);
