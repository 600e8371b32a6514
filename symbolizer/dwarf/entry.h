// One entry of .debug_info, and the values of its attributes. DWARF 2 to 5 are read, with the GNU
// forms of dwz and of split DWARF 4. Every read is checked, and the first bad one is noted in the
// unit's `damage`.
//
// libdw's reader does not serve. The release in Debian 12 reads neither .dwp files, nor split DWARF
// inside object files, nor zstd sections, and it cannot be given sections that were found or
// unpacked elsewhere.
#pragma once

#include "symbolizer/dwarf/abbreviations.h"
#include "symbolizer/dwarf/file.h"

// A unit as one thread reads it.
typedef struct dwarf_unit {
    const dwarf_file *file;
    const dwarf_file *supplement;      // Where dwz moved shared entries and strings, or NULL.
    const struct dwarf_unit *skeleton; // Of a split unit whose addresses are wanted, or NULL.
    struct dwarf_damage *damage;       // Shared by the thread's units.
    abbreviation_table *abbreviations;
    uint64_t start, first_entry, end; // Offsets in .debug_info.
    uint64_t dwo_id;                  // What a skeleton and its split unit have in common.
    uint64_t base_address;            // Of its range lists.
    uint64_t addr_base, str_offsets_base, rnglists_base, gnu_ranges_base;
    uint64_t rnglists_start; // Of its share of a package's section. Else 0.
    uint8_t version, type, address_size, offset_size;
} dwarf_unit;

struct entry {
    const dwarf_unit *unit;
    uint64_t offset, end; // Its first child, or else what follows it, is at `end`.
    uint32_t tag;         // 0 for the mark that ends a list of children.
    bool has_children;
    uint64_t fields; // A bit for each slot below that is filled.
    uint64_t values[FIELD_COUNT];
    uint16_t forms[FIELD_COUNT];
};

// Notes that the field of the entry at `offset` is bad, unless there is damage already.
void dwarf_unit_damage(const dwarf_unit *unit, uint64_t offset, const char *field);

// False if it is damaged.
bool entry_read(const dwarf_unit *unit, uint64_t offset, struct entry *ret);

static inline bool entry_has(const struct entry *entry, enum field field) {
    return entry->fields >> field & 1;
}

static inline bool entry_has_code(const struct entry *entry) {
    return entry_has(entry, FIELD_LOW_PC) || entry_has(entry, FIELD_RANGES);
}

// A constant, a flag or an offset; 0 if the entry has none.
static inline uint64_t entry_number(const struct entry *entry, enum field field) {
    return entry_has(entry, field) ? entry->values[field] : 0;
}

// In the file's memory. NULL if the entry has none, or if it is damaged.
const char *entry_string(const struct entry *entry, enum field field);

// False if the entry has none, if it has a constant instead, or if it is damaged.
bool entry_address(const struct entry *entry, enum field field, uint64_t *ret);

// Reads the unit's address of that number from .debug_addr.
bool dwarf_unit_address(const dwarf_unit *unit, uint64_t index, uint64_t *ret);

// A number of `size` bytes from a table that starts at `base`.
bool dwarf_table_item(struct cursor section, uint64_t base, uint64_t index, size_t size,
                      uint64_t *ret);
