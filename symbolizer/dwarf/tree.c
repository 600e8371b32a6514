#include "symbolizer/dwarf/tree.h"

#include "symbolizer/inline_stacks.h"

#include <dwarf.h>

#define MAX_REFERENCE_CHAIN 16

// Where to go on after an entry's subtree if its sibling link tells, or else 0.
static uint64_t sibling_of(const struct entry *entry) {
    if (!entry_has(entry, FIELD_SIBLING) || entry->forms[FIELD_SIBLING] == DW_FORM_ref_addr)
        return 0;
    uint64_t offset = entry->unit->start + entry->values[FIELD_SIBLING];
    if (offset >= entry->end && offset <= entry->unit->end)
        return offset;
    dwarf_unit_damage(entry->unit, entry->offset, "sibling link");
    return 0;
}

// The offset after the entry's subtree.
static uint64_t skip_children(const struct entry *parent) {
    const dwarf_unit *unit = parent->unit;
    if (!parent->has_children)
        return parent->end;
    uint64_t offset = sibling_of(parent);
    if (offset)
        return offset;
    offset = parent->end;
    for (size_t depth = 1; depth && offset < unit->end;) {
        struct entry entry;
        if (!entry_read(unit, offset, &entry))
            break;
        uint64_t sibling = entry.has_children ? sibling_of(&entry) : 0;
        offset = sibling ?: entry.end;
        if (!entry.tag)
            depth--;
        else if (entry.has_children && !sibling)
            depth++;
    }
    return offset;
}

static void check_rest_is_padding(const dwarf_unit *unit, uint64_t last_mark) {
    const uint8_t *bytes = unit->file->sections[DWARF_INFO].data;
    for (uint64_t offset = last_mark; offset < unit->end; offset++) {
        if (bytes[offset]) {
            dwarf_unit_damage(unit, last_mark, "end of the entries");
            return;
        }
    }
}

void entries_walk(const struct entry *parent, entry_visit_fn *visit, void *context) {
    const dwarf_unit *unit = parent->unit;
    void *states[INLINE_MAX_DEPTH];
    size_t depth = 0;
    states[0] = NULL;
    uint64_t offset = parent->has_children ? parent->end : unit->end;
    struct entry entry;
    while (offset < unit->end && !unit->damage->field && entry_read(unit, offset, &entry)) {
        offset = entry.end;
        if (!entry.tag && depth == 0) {
            if (parent->offset == unit->first_entry)
                check_rest_is_padding(unit, entry.offset);
            return;
        }
        if (!entry.tag) {
            depth--;
            continue;
        }
        void *state = states[depth];
        enum entry_step step = visit(&entry, &state, context);
        if (step == ENTRY_STOP)
            return;
        if (step == ENTRY_SKIP || !entry.has_children)
            offset = skip_children(&entry);
        else if (++depth < INLINE_MAX_DEPTH)
            states[depth] = state;
        else
            dwarf_unit_damage(unit, entry.offset,
                              "nesting, over " G_STRINGIFY(INLINE_MAX_DEPTH) " deep,");
    }
}

bool tag_may_hold_functions(uint32_t tag) {
    switch (tag) {
    case DW_TAG_namespace:
    case DW_TAG_module:
    case DW_TAG_class_type:
    case DW_TAG_structure_type:
    case DW_TAG_union_type:
    case DW_TAG_enumeration_type: // Rust's enums have methods.
    case DW_TAG_subprogram:
    case DW_TAG_lexical_block:
    case DW_TAG_try_block:
    case DW_TAG_catch_block:
        return true;
    default:
        return false;
    }
}

// Strict DWARF 2 has no range lists, so GCC gives a function's cold part an entry of its own.
static const char *source_name(const struct entry *entry) {
    static const char cold_part[] = "__second_sect_of_";
    const char *name = entry_string(entry, FIELD_NAME);
    if (name && entry->unit->version == 2 && g_str_has_prefix(name, cold_part))
        return name + strlen(cold_part);
    return name;
}

struct declaration entry_declaration(dwarf_reader *reader, const struct entry *entry) {
    struct declaration found = {0};
    struct entry origin;
    const struct entry *link = entry;
    for (int i = 0; i < MAX_REFERENCE_CHAIN; i++) {
        found.linkage_name = found.linkage_name ?: entry_string(link, FIELD_LINKAGE_NAME);
        found.name = found.name ?: source_name(link);
        found.line = found.line ?: entry_number(link, FIELD_DECL_LINE);
        if (!found.file_unit && entry_has(link, FIELD_DECL_FILE)) {
            found.file = entry_number(link, FIELD_DECL_FILE);
            found.file_unit = link->unit;
        }
        if (!entry_has(link, FIELD_ORIGIN) ||
            !dwarf_reader_follow(reader, link, FIELD_ORIGIN, &origin))
            return found;
        link = &origin;
    }
    dwarf_unit_damage(entry->unit, entry->offset, "chain of references");
    return found;
}

struct line_search {
    dwarf_reader *reader;
    bool is_found;
};

static enum entry_step find_decl_line(const struct entry *entry, void **state, void *context) {
    struct line_search *search = context;
    if (entry_has(entry, FIELD_DECLARATION)) // Clang gives these a line in any case.
        return ENTRY_SKIP;
    search->is_found =
        entry->tag != DW_TAG_subprogram || entry_declaration(search->reader, entry).line;
    return search->is_found ? ENTRY_STOP : ENTRY_SKIP;
}

bool unit_has_decl_lines(dwarf_reader *reader, const struct entry *head) {
    // An assembler has none to give, whatever its flags.
    if (entry_number(head, FIELD_LANGUAGE) == DW_LANG_Mips_Assembler)
        return true;
    struct line_search search = {.reader = reader};
    entries_walk(head, find_decl_line, &search);
    return search.is_found || reader->damage.field;
}
