#include "symbolizer/dwarf/entries.h"

#include "symbolizer/inline_stacks.h"

#include <dwarf.h>

#define MAX_REFERENCE_CHAIN 16

static const uint8_t *unit_end(Dwarf_Die *entry) {
    Dwarf_Off offset = dwarf_dieoffset(entry), end;
    if (dwarf_next_unit(dwarf_cu_getdwarf(entry->cu), offset - dwarf_cuoffset(entry), &end, NULL,
                        NULL, NULL, NULL, NULL, NULL, NULL) != 0 ||
        end < offset)
        return entry->addr;
    return (const uint8_t *)entry->addr + (end - offset);
}

static bool is_padding(const uint8_t *from, const uint8_t *end) {
    while (from < end && !*from)
        from++;
    return from == end;
}

const char *entries_walk(Dwarf_Die *parent, entry_visit_fn *visit, void *context) {
    static const char unreadable[] = "an entry cannot be read";
    void *states[INLINE_MAX_DEPTH];
    size_t depth = 0;
    states[0] = NULL;
    Dwarf_Die next;
    int status = dwarf_child(parent, &next);
    if (status != 0)
        return status < 0 ? unreadable : NULL;
    const uint8_t *end = unit_end(parent);
    for (uint8_t *at = next.addr; at && at < end;) {
        if (!*at) { // The end of a list of children.
            if (depth-- == 0) {
                bool is_cut = dwarf_tag(parent) == DW_TAG_compile_unit && !is_padding(at, end);
                return is_cut ? "its entries end early" : NULL;
            }
            at++;
            continue;
        }
        Dwarf_Die entry = {.addr = at, .cu = parent->cu};
        int tag = dwarf_tag(&entry);
        if (tag == DW_TAG_invalid)
            return unreadable;
        void *state = states[depth];
        enum entry_step step = visit(&entry, tag, &state, context);
        if (step == ENTRY_STOP)
            break;
        if (step == ENTRY_ENTER && dwarf_haschildren(&entry) > 0 &&
            dwarf_child(&entry, &next) == 0) {
            if (++depth == INLINE_MAX_DEPTH)
                return "its entries nest more than " G_STRINGIFY(INLINE_MAX_DEPTH) " deep";
            states[depth] = state;
        } else if (dwarf_siblingof(&entry, &next) < 0) {
            return unreadable;
        }
        at = next.addr; // After the last sibling, libdw leaves the end of the list here.
    }
    return NULL;
}

uint64_t entry_number(Dwarf_Die *entry, unsigned attribute) {
    Dwarf_Attribute found;
    Dwarf_Word value;
    return dwarf_formudata(dwarf_attr(entry, attribute, &found), &value) == 0 ? value : 0;
}

const char *entry_string(Dwarf_Die *entry, unsigned attribute) {
    Dwarf_Attribute found;
    return dwarf_formstring(dwarf_attr(entry, attribute, &found));
}

bool entry_has_code(Dwarf_Die *entry) {
    return dwarf_hasattr(entry, DW_AT_low_pc) || dwarf_hasattr(entry, DW_AT_ranges);
}

bool tag_may_hold_functions(int tag) {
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

bool entry_follow(Dwarf_Attribute *reference, Dwarf_Die *ret) {
    // Older releases of libdw look for the target of DWARF 5's form in the wrong file.
    if (reference->form == DW_FORM_ref_sup4)
        reference->form = DW_FORM_GNU_ref_alt;
    return dwarf_formref_die(reference, ret);
}

struct declaration_reader {
    struct declaration *found;
    Dwarf_Attribute reference;
    bool failed;
};

static void take_name(struct declaration_reader *reader, Dwarf_Attribute *attribute,
                      const char **name) {
    if (!*name && !(*name = dwarf_formstring(attribute)))
        reader->failed = true;
}

static int take_attribute(Dwarf_Attribute *attribute, void *context) {
    struct declaration_reader *reader = context;
    struct declaration *found = reader->found;
    Dwarf_Word value;
    switch (attribute->code) {
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        take_name(reader, attribute, &found->linkage_name);
        break;
    case DW_AT_name:
        take_name(reader, attribute, &found->name);
        break;
    case DW_AT_decl_line:
        if (!found->line && dwarf_formudata(attribute, &value) == 0)
            found->line = value;
        break;
    case DW_AT_decl_file:
        if (!found->file_unit && dwarf_formudata(attribute, &found->file) == 0)
            found->file_unit = attribute->cu;
        break;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        reader->reference = *attribute;
        break;
    default:
        break;
    }
    return DWARF_CB_OK;
}

bool entry_declaration(Dwarf_Die *entry, struct declaration *ret) {
    *ret = (struct declaration){0};
    Dwarf_Die link = *entry;
    for (int i = 0; i < MAX_REFERENCE_CHAIN; i++) {
        struct declaration_reader reader = {.found = ret};
        if (dwarf_getattrs(&link, take_attribute, &reader, 0) < 0 || reader.failed)
            return false;
        if (!reader.reference.code)
            return true;
        if (!entry_follow(&reader.reference, &link))
            return false;
    }
    return false;
}

static enum entry_step find_decl_line(Dwarf_Die *entry, int tag, void **state, void *context) {
    bool *found = context;
    if (dwarf_hasattr(entry, DW_AT_declaration)) // Clang gives these a line in any case.
        return ENTRY_SKIP;
    struct declaration declaration;
    *found =
        tag != DW_TAG_subprogram || !entry_declaration(entry, &declaration) || declaration.line;
    return *found ? ENTRY_STOP : ENTRY_SKIP;
}

bool unit_has_decl_lines(Dwarf_Die *unit) {
    // An assembler has none to give, whatever its flags.
    bool found = entry_number(unit, DW_AT_language) == DW_LANG_Mips_Assembler;
    return found || entries_walk(unit, find_decl_line, &found) || found;
}
