#include "symbolizer/dwarf/entry.h"

#include <dwarf.h>

void dwarf_unit_damage(const dwarf_unit *unit, uint64_t offset, const char *field) {
    if (!unit->damage->field)
        *unit->damage = (struct dwarf_damage){
            .field = field, .file = unit->file, .section = DWARF_INFO, .offset = offset};
}

// Two fixed sizes compile to plain loads.
static inline uint64_t read_word(struct cursor *c, size_t size) {
    return size == 8 ? cursor_le64(c) : cursor_le32(c);
}

static inline uint64_t skip_block(struct cursor *c, uint64_t size) {
    cursor_bytes(c, size);
    return 0;
}

// The number in the entry itself. That of an inline string is its offset, and that of a block is 0.
static inline uint64_t read_value(const dwarf_unit *unit, struct cursor *c, uint16_t form,
                                  int64_t constant) {
    switch (form) {
    case DW_FORM_flag_present:
        return 1;
    case DW_FORM_implicit_const:
        return constant;
    case DW_FORM_data1:
    case DW_FORM_flag:
    case DW_FORM_ref1:
    case DW_FORM_strx1:
    case DW_FORM_addrx1:
        return cursor_u8(c);
    case DW_FORM_data2:
    case DW_FORM_ref2:
    case DW_FORM_strx2:
    case DW_FORM_addrx2:
        return cursor_le16(c);
    case DW_FORM_strx3:
    case DW_FORM_addrx3:
        return cursor_le(c, 3);
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_sup4:
    case DW_FORM_strx4:
    case DW_FORM_addrx4:
        return cursor_le32(c);
    case DW_FORM_data8:
    case DW_FORM_ref8:
    case DW_FORM_ref_sup8:
    case DW_FORM_ref_sig8:
        return cursor_le64(c);
    case DW_FORM_addr:
        return read_word(c, unit->address_size);
    case DW_FORM_ref_addr:
        return read_word(c, unit->version == 2 ? unit->address_size : unit->offset_size);
    case DW_FORM_sec_offset:
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
    case DW_FORM_GNU_ref_alt:
        return read_word(c, unit->offset_size);
    case DW_FORM_udata:
    case DW_FORM_ref_udata:
    case DW_FORM_strx:
    case DW_FORM_addrx:
    case DW_FORM_loclistx:
    case DW_FORM_rnglistx:
    case DW_FORM_GNU_str_index:
    case DW_FORM_GNU_addr_index:
        return cursor_uleb(c);
    case DW_FORM_sdata:
        return cursor_sleb(c);
    case DW_FORM_string: {
        uint64_t offset = c->pos;
        cursor_string(c);
        return offset;
    }
    case DW_FORM_block1:
        return skip_block(c, cursor_u8(c));
    case DW_FORM_block2:
        return skip_block(c, cursor_le16(c));
    case DW_FORM_block4:
        return skip_block(c, cursor_le32(c));
    case DW_FORM_block:
    case DW_FORM_exprloc:
        return skip_block(c, cursor_uleb(c));
    case DW_FORM_data16:
        return skip_block(c, 16);
    default:
        c->failed = true;
        return 0;
    }
}

bool entry_read(const dwarf_unit *unit, uint64_t offset, struct entry *ret) {
    static const struct abbreviation end_of_children;
    struct cursor c = cursor_over(unit->file->sections[DWARF_INFO].data, unit->end);
    cursor_seek(&c, offset);
    uint64_t code = cursor_uleb(&c);
    const struct abbreviation *abbreviation =
        code ? abbreviation_find(unit->abbreviations, code) : &end_of_children;
    if (c.failed || !abbreviation || (code && !abbreviation->tag)) {
        dwarf_unit_damage(unit, offset, "abbreviation code");
        return false;
    }
    for (size_t i = 0; i < abbreviation->attribute_count; i++) {
        const struct attribute_form *attribute = &abbreviation->attributes[i];
        uint16_t form = attribute->form;
        if (form == DW_FORM_indirect)
            form = (uint16_t)cursor_uleb(&c);
        ret->forms[attribute->field] = form;
        ret->values[attribute->field] = read_value(unit, &c, form, attribute->constant);
    }
    if (c.failed) {
        dwarf_unit_damage(unit, c.pos, "attribute");
        return false;
    }
    ret->unit = unit;
    ret->offset = offset;
    ret->end = c.pos;
    ret->tag = abbreviation->tag;
    ret->has_children = abbreviation->has_children;
    ret->fields = abbreviation->fields;
    return true;
}

bool dwarf_table_item(struct cursor section, uint64_t base, uint64_t index, size_t size,
                      uint64_t *ret) {
    cursor_seek(&section, base);
    cursor_array(&section, index, size);
    *ret = read_word(&section, size);
    return !section.failed;
}

static const char *string_in(const dwarf_file *file, enum dwarf_section section, uint64_t offset) {
    if (!file || offset >= file->sections[section].size)
        return NULL;
    return (const char *)file->sections[section].data + offset;
}

static const char *find_string(const dwarf_unit *unit, uint16_t form, uint64_t value) {
    uint64_t offset;
    switch (form) {
    case DW_FORM_string:
        return string_in(unit->file, DWARF_INFO, value);
    case DW_FORM_strp:
        return string_in(unit->file, DWARF_STR, value);
    case DW_FORM_line_strp:
        return string_in(unit->file, DWARF_LINE_STR, value);
    case DW_FORM_strp_sup:
    case DW_FORM_GNU_strp_alt:
        return string_in(unit->supplement, DWARF_STR, value);
    case DW_FORM_strx:
    case DW_FORM_strx1:
    case DW_FORM_strx2:
    case DW_FORM_strx3:
    case DW_FORM_strx4:
    case DW_FORM_GNU_str_index:
        if (!dwarf_table_item(unit->file->sections[DWARF_STR_OFFSETS], unit->str_offsets_base,
                              value, unit->offset_size, &offset))
            return NULL;
        return string_in(unit->file, DWARF_STR, offset);
    default:
        return NULL;
    }
}

const char *entry_string(const struct entry *entry, enum field field) {
    if (!entry_has(entry, field))
        return NULL;
    const char *string = find_string(entry->unit, entry->forms[field], entry->values[field]);
    if (!string)
        dwarf_unit_damage(entry->unit, entry->offset, "string");
    return string;
}

// A .dwo file has no relocations, so its addresses are in the binary.
bool dwarf_unit_address(const dwarf_unit *unit, uint64_t index, uint64_t *ret) {
    const dwarf_unit *owner = unit->skeleton ?: unit;
    return dwarf_table_item(owner->file->sections[DWARF_ADDR], owner->addr_base, index,
                            unit->address_size, ret);
}

bool entry_address(const struct entry *entry, enum field field, uint64_t *ret) {
    if (!entry_has(entry, field))
        return false;
    switch (entry->forms[field]) {
    case DW_FORM_addr:
        *ret = entry->values[field];
        return true;
    case DW_FORM_addrx:
    case DW_FORM_addrx1:
    case DW_FORM_addrx2:
    case DW_FORM_addrx3:
    case DW_FORM_addrx4:
    case DW_FORM_GNU_addr_index:
        if (dwarf_unit_address(entry->unit, entry->values[field], ret))
            return true;
        dwarf_unit_damage(entry->unit, entry->offset, "address index");
        return false;
    default:
        return false;
    }
}
