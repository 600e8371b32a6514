#include "symbolizer/dwarf/reader.h"

#include "core/sorted.h"

#include <dwarf.h>

// References lead into few units, but again and again. The limit bounds what is kept for them.
#define MAX_KEPT_TABLES 1024
#define MAX_KEPT_UNITS 65536

struct open_unit {
    dwarf_unit unit; // First, so that a unit leads to this.
    const unit_list *list;
};

// Takes a unit's length, and gives the bytes that it covers.
static struct cursor take_unit(struct cursor *c, uint8_t *ret_offset_size) {
    uint64_t length = cursor_le32(c);
    *ret_offset_size = 4;
    if (length == DWARF3_LENGTH_64_BIT) {
        length = cursor_le64(c);
        *ret_offset_size = 8;
    }
    return cursor_slice(c, length);
}

static fdotap_error *find_starts(unit_list *list) {
    const dwarf_file *file = list->file;
    struct cursor c = file->sections[DWARF_INFO];
    uint64_t released = 0;
    while (cursor_left(&c)) {
        uint64_t start = c.pos;
        dwarf_file_advance(file, DWARF_INFO, start, &released);
        uint8_t offset_size;
        struct cursor unit = take_unit(&c, &offset_size);
        if (c.failed) {
            struct dwarf_damage damage = {
                .field = "unit length", .file = file, .section = DWARF_INFO, .offset = start};
            g_autofree char *text = dwarf_damage_text(&damage, file->path);
            return error_with_hint(error_new(FDOTAP_ERR_MALFORMED,
                                             "%s: its debug information is damaged: %s", file->path,
                                             text),
                                   "copy or build the file again");
        }
        if (unit.size) // Else it is padding.
            offset_array_append(list->starts, start);
    }
    return NULL;
}

fdotap_error *unit_list_open(const elf_file *elf, enum dwarf_part part, unit_list **ret) {
    g_autoptr(unit_list) list = g_new(unit_list, 1);
    *list = (unit_list){.starts = offset_array_new()};
    TRY(dwarf_file_open(elf, part, &list->file));
    if (part == DWARF_MAIN || !list->file->sections[DWARF_CU_INDEX].size)
        TRY(find_starts(list));
    *ret = g_steal_pointer(&list);
    return NULL;
}

void unit_list_free(unit_list *list) {
    if (!list)
        return;
    dwarf_file_free(list->file);
    offset_array_free(list->starts);
    g_free(list);
}

static void free_table(void *table) {
    abbreviation_table_free(table);
}

dwarf_reader *dwarf_reader_new(const unit_list *supplement) {
    dwarf_reader *reader = g_new(dwarf_reader, 1);
    *reader = (dwarf_reader){.supplement = supplement,
                             .units = g_hash_table_new_full(NULL, NULL, NULL, g_free),
                             .tables = g_hash_table_new_full(NULL, NULL, NULL, free_table)};
    return reader;
}

void dwarf_reader_free(dwarf_reader *reader) {
    if (!reader)
        return;
    g_hash_table_unref(reader->units);
    g_hash_table_unref(reader->tables);
    g_free(reader);
}

void dwarf_reader_reset(dwarf_reader *reader) {
    reader->damage = (struct dwarf_damage){0};
    if (g_hash_table_size(reader->tables) > MAX_KEPT_TABLES ||
        g_hash_table_size(reader->units) > MAX_KEPT_UNITS) {
        g_hash_table_remove_all(reader->units);
        g_hash_table_remove_all(reader->tables);
    }
}

static abbreviation_table *find_table(dwarf_reader *reader, const dwarf_file *file,
                                      uint64_t offset) {
    struct cursor bytes = file->sections[DWARF_ABBREV];
    cursor_seek(&bytes, offset);
    if (!cursor_left(&bytes))
        return NULL;
    void *key = (void *)(bytes.data + bytes.pos);
    abbreviation_table *table = g_hash_table_lookup(reader->tables, key);
    if (!table) {
        table = abbreviation_table_new(bytes);
        g_hash_table_insert(reader->tables, key, table);
    }
    return table;
}

// Returns the field that is bad, or NULL.
static const char *read_header(dwarf_reader *reader, const struct unit_place *place,
                               dwarf_unit *unit) {
    struct cursor section = unit->file->sections[DWARF_INFO];
    cursor_seek(&section, place->start);
    struct cursor c = take_unit(&section, &unit->offset_size);
    uint16_t version = cursor_le16(&c);
    if (c.failed)
        return "unit length";
    if (version < 2 || version > 5)
        return "version";
    unit->version = version;
    unit->type = DW_UT_compile;
    if (version == 5) {
        unit->type = cursor_u8(&c);
        unit->address_size = cursor_u8(&c);
    }
    uint64_t abbreviations = cursor_le(&c, unit->offset_size);
    if (version < 5)
        unit->address_size = cursor_u8(&c);
    if (unit->type == DW_UT_skeleton || unit->type == DW_UT_split_compile)
        unit->dwo_id = cursor_le64(&c);
    if (unit->type == DW_UT_type || unit->type == DW_UT_split_type)
        cursor_bytes(&c, 8 + unit->offset_size); // The type's signature and offset.
    if (c.failed)
        return "unit length";
    if (unit->type < DW_UT_compile || unit->type > DW_UT_split_type)
        return "unit type";
    if (unit->address_size != 4 && unit->address_size != 8)
        return "address size";
    unit->end = section.pos;
    unit->first_entry = unit->end - cursor_left(&c);
    unit->abbreviations = find_table(reader, unit->file, place->abbrev_start + abbreviations);
    return unit->abbreviations ? NULL : "abbreviation offset";
}

// A split unit states no bases. Its tables start after their headers, which version 4 lacks.
static void set_split_bases(const struct unit_place *place, dwarf_unit *unit) {
    size_t length_size = unit->offset_size == 8 ? 12 : 4;
    unit->str_offsets_base = place->str_offsets_start + (unit->version == 5 ? length_size + 4 : 0);
    unit->rnglists_start = place->rnglists_start;
    unit->rnglists_base = place->rnglists_start + length_size + 8;
}

static void set_stated_bases(const struct entry *head, dwarf_unit *unit) {
    unit->addr_base = entry_number(head, FIELD_ADDR_BASE);
    unit->str_offsets_base = entry_number(head, FIELD_STR_OFFSETS_BASE);
    unit->rnglists_base = entry_number(head, FIELD_RNGLISTS_BASE);
    unit->gnu_ranges_base = entry_number(head, FIELD_GNU_RANGES_BASE);
    if (!entry_address(head, FIELD_LOW_PC, &unit->base_address))
        entry_address(head, FIELD_ENTRY_PC, &unit->base_address);
}

static dwarf_unit *open_unit(dwarf_reader *reader, const struct unit_place *place) {
    const dwarf_file *file = place->list->file;
    g_assert(place->start < file->sections[DWARF_INFO].size);
    void *key = (void *)(file->sections[DWARF_INFO].data + place->start);
    dwarf_unit *known = g_hash_table_lookup(reader->units, key);
    if (known)
        return known;
    g_autofree struct open_unit *opened = g_new(struct open_unit, 1);
    dwarf_unit *unit = &opened->unit;
    opened->list = place->list;
    *unit = (dwarf_unit){.file = file,
                         .supplement = reader->supplement ? reader->supplement->file : NULL,
                         .damage = &reader->damage,
                         .start = place->start};
    const char *bad_field = read_header(reader, place, unit);
    if (bad_field) {
        dwarf_unit_damage(unit, place->start, bad_field);
        return NULL;
    }
    struct entry head;
    if (!entry_read(unit, unit->first_entry, &head))
        return NULL;
    if (entry_has(&head, FIELD_DWO_ID))
        unit->dwo_id = entry_number(&head, FIELD_DWO_ID);
    if (file->part == DWARF_SPLIT)
        set_split_bases(place, unit);
    else
        set_stated_bases(&head, unit);
    g_hash_table_insert(reader->units, key, g_steal_pointer(&opened));
    return unit;
}

bool dwarf_reader_open(dwarf_reader *reader, const struct unit_place *place,
                       const dwarf_unit *skeleton, struct entry *ret) {
    dwarf_unit *unit = open_unit(reader, place);
    if (!unit)
        return false;
    unit->skeleton = skeleton;
    return entry_read(unit, unit->first_entry, ret);
}

static const dwarf_unit *unit_around(dwarf_reader *reader, const unit_list *list, uint64_t offset) {
    size_t before = list ? COUNT_UP_TO(list->starts->items, list->starts->count, , offset) : 0;
    if (!before)
        return NULL;
    struct unit_place place = {.list = list, .start = list->starts->items[before - 1]};
    return open_unit(reader, &place);
}

bool dwarf_reader_follow(dwarf_reader *reader, const struct entry *entry, enum field field,
                         struct entry *ret) {
    g_assert(entry_has(entry, field));
    const dwarf_unit *unit = entry->unit;
    const unit_list *list = ((const struct open_unit *)unit)->list;
    uint64_t offset = entry->values[field];
    switch (entry->forms[field]) {
    case DW_FORM_ref1:
    case DW_FORM_ref2:
    case DW_FORM_ref4:
    case DW_FORM_ref8:
    case DW_FORM_ref_udata:
        offset += unit->start;
        break;
    case DW_FORM_ref_addr:
        unit = unit_around(reader, list, offset);
        break;
    case DW_FORM_ref_sup4:
    case DW_FORM_ref_sup8:
    case DW_FORM_GNU_ref_alt:
        unit = unit_around(reader, reader->supplement, offset);
        break;
    default:
        unit = NULL;
    }
    if (unit && offset >= unit->first_entry && offset < unit->end)
        return entry_read(unit, offset, ret);
    dwarf_unit_damage(entry->unit, entry->offset, "reference");
    return false;
}
