// The compilation units of a debug file, and the code that each one covers. The index is made from
// the units' first entries: Clang writes no .debug_aranges, so a mixed binary's is incomplete.
//
// Results point into the files' mappings, so the index is counted by reference.
#pragma once

#include "symbolizer/dwarf/image.h"
#include "symbolizer/inline_stacks.h"

struct unit {
    uint64_t offset, entry_offset, size;
    bool is_split;
    bool was_reported; // The user has been warned about it.
};

struct unit_range {
    uint64_t start, end;
    uint32_t unit;
};

// One thread's way into the DWARF.
struct unit_reader {
    struct dwarf_handle main, supplement;
};

typedef struct unit_index {
    char *path;
    GArray *units;  // struct unit: those that have code, in the file's order.
    GArray *ranges; // struct unit_range: the live ones, by unit.
    GArray *code;   // struct code_range: the executable sections, sorted.
    size_t unreadable_units;
    dwarf_image *image, *supplement_image;
    GPtrArray *readers;
} unit_index;

// `supplement` is the file that dwz moved shared entries to, or NULL.
fdotap_error *unit_index_new(const elf_file *file, const elf_file *supplement, unit_index **ret);
unit_index *unit_index_ref(unit_index *index);
void unit_index_unref(unit_index *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(unit_index, unit_index_unref)

// The reader of that number, opened on first use. Number 0 is always there.
fdotap_error *unit_index_reader(unit_index *index, size_t number, struct unit_reader **ret);

// Whether a range or a line sequence that starts here describes real code. The linker leaves the
// entries of a discarded function in place, at or near address 0, where a large one overlaps the
// live code of a position-independent binary. Only its start gives it away.
bool unit_index_is_live(const unit_index *index, uint64_t start);

// Warns, once for each unit, that it is left out.
void unit_report_damage(const unit_index *index, struct unit *unit, const char *problem);

struct unit_entries {
    Dwarf_Die head; // In the main file. It has the ranges and the line table.
    Dwarf_Die tree; // It has the functions: the same entry, or that of the .dwo.
};

// If only the .dwo cannot be had, `tree` is `head` beside the error. Else both are zeros then.
fdotap_error *unit_open(const unit_index *index, struct unit_reader *reader,
                        const struct unit *unit, struct unit_entries *ret);

// The error for `count` units without declaration lines, of which one has this name and producer.
fdotap_error *unit_index_lacks_decl_lines(const unit_index *index, size_t count, const char *name,
                                          const char *producer);

// Fails as debug_info_require does. The index is borrowed.
fdotap_error *debug_info_units(debug_info *info, unit_index **ret);
