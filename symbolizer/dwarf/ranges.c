#include "symbolizer/dwarf/ranges.h"

#include <dwarf.h>

static void add_range(range_array *ranges, uint64_t start, uint64_t end) {
    if (start < end)
        range_array_append(ranges, (struct code_range){.start = start, .end = end});
}

// Before version 5. The lists of a split unit are in the binary too.
static bool read_pairs(const dwarf_unit *unit, uint64_t offset, range_array *ranges) {
    const dwarf_unit *owner = unit->skeleton ?: unit;
    struct cursor c = owner->file->sections[DWARF_RANGES];
    cursor_seek(&c, offset + (unit->skeleton ? owner->gnu_ranges_base : 0));
    uint64_t base = owner->base_address;
    uint64_t new_base_mark = unit->address_size == 8 ? UINT64_MAX : UINT32_MAX;
    for (;;) {
        uint64_t start = cursor_le(&c, unit->address_size);
        uint64_t end = cursor_le(&c, unit->address_size);
        if (c.failed || (!start && !end))
            return !c.failed;
        if (start == new_base_mark)
            base = end;
        else
            add_range(ranges, base + start, base + end);
    }
}

static uint64_t read_indexed_address(const dwarf_unit *unit, struct cursor *c) {
    uint64_t address = 0;
    uint64_t index = cursor_uleb(c);
    c->failed |= !dwarf_unit_address(unit, index, &address);
    return address;
}

static bool read_list(const dwarf_unit *unit, struct cursor c, range_array *ranges) {
    uint64_t base = (unit->skeleton ?: unit)->base_address;
    while (!c.failed) {
        uint64_t start = 0, end = 0;
        switch (cursor_u8(&c)) {
        case DW_RLE_end_of_list:
            return !c.failed;
        case DW_RLE_base_addressx:
            base = read_indexed_address(unit, &c);
            break;
        case DW_RLE_base_address:
            base = cursor_le(&c, unit->address_size);
            break;
        case DW_RLE_startx_endx:
            start = read_indexed_address(unit, &c);
            end = read_indexed_address(unit, &c);
            break;
        case DW_RLE_startx_length:
            start = read_indexed_address(unit, &c);
            end = start + cursor_uleb(&c);
            break;
        case DW_RLE_offset_pair:
            start = base + cursor_uleb(&c);
            end = base + cursor_uleb(&c);
            break;
        case DW_RLE_start_end:
            start = cursor_le(&c, unit->address_size);
            end = cursor_le(&c, unit->address_size);
            break;
        case DW_RLE_start_length:
            start = cursor_le(&c, unit->address_size);
            end = start + cursor_uleb(&c);
            break;
        default:
            return false;
        }
        add_range(ranges, start, end);
    }
    return false;
}

// Version 5. Up to release 10, GCC left the lists of a split unit in the binary.
static bool find_list(const struct entry *entry, range_array *ranges) {
    const dwarf_unit *owner = entry->unit;
    if (owner->skeleton && !owner->file->sections[DWARF_RNGLISTS].size)
        owner = owner->skeleton;
    struct cursor c = owner->file->sections[DWARF_RNGLISTS];
    uint64_t offset = entry->values[FIELD_RANGES];
    uint64_t base = owner->rnglists_start;
    if (entry->forms[FIELD_RANGES] == DW_FORM_rnglistx) {
        base = owner->rnglists_base;
        if (!dwarf_table_item(c, base, offset, owner->offset_size, &offset))
            return false;
    }
    cursor_seek(&c, base + offset);
    return read_list(entry->unit, c, ranges);
}

void entry_ranges(const struct entry *entry, range_array *ranges) {
    uint64_t start, end;
    if (entry_has(entry, FIELD_HIGH_PC) && entry_address(entry, FIELD_LOW_PC, &start)) {
        if (!entry_address(entry, FIELD_HIGH_PC, &end))
            end = start + entry->values[FIELD_HIGH_PC];
        add_range(ranges, start, end);
        return;
    }
    if (!entry_has(entry, FIELD_RANGES))
        return;
    bool is_whole = entry->unit->version >= 5
                        ? find_list(entry, ranges)
                        : read_pairs(entry->unit, entry->values[FIELD_RANGES], ranges);
    if (!is_whole)
        dwarf_unit_damage(entry->unit, entry->offset, "address ranges");
}
