#include "symbolizer/dwarf/abbreviations.h"

#include "core/array.h"

#include <dwarf.h>

// GNU extensions that dwarf.h lacks.
#define ATTRIBUTE_DISCRIMINATOR 0x2136
#define ATTRIBUTE_ENTRY_VIEW 0x2138

// Some forms take no bytes, so without a limit one byte of an entry could cost any time.
#define MAX_ATTRIBUTES 256

_Static_assert(FIELD_COUNT <= 64, "each field has a bit in one word");

DEFINE_ARRAY(abbreviation_array, struct abbreviation *);

struct abbreviation_table {
    struct cursor unparsed;
    abbreviation_array *parsed; // Compilers number them from 1, in order.
    GHashTable *out_of_order;   // The others by their codes, or NULL.
};

static enum field field_of(uint64_t attribute) {
    switch (attribute) {
    case DW_AT_sibling:
        return FIELD_SIBLING;
    case DW_AT_name:
        return FIELD_NAME;
    case DW_AT_linkage_name:
    case DW_AT_MIPS_linkage_name:
        return FIELD_LINKAGE_NAME;
    case DW_AT_abstract_origin:
    case DW_AT_specification:
        return FIELD_ORIGIN;
    case DW_AT_declaration:
        return FIELD_DECLARATION;
    case DW_AT_decl_file:
        return FIELD_DECL_FILE;
    case DW_AT_decl_line:
        return FIELD_DECL_LINE;
    case DW_AT_low_pc:
        return FIELD_LOW_PC;
    case DW_AT_high_pc:
        return FIELD_HIGH_PC;
    case DW_AT_ranges:
        return FIELD_RANGES;
    case DW_AT_entry_pc:
        return FIELD_ENTRY_PC;
    case ATTRIBUTE_ENTRY_VIEW:
        return FIELD_ENTRY_VIEW;
    case DW_AT_call_file:
        return FIELD_CALL_FILE;
    case DW_AT_call_line:
        return FIELD_CALL_LINE;
    case DW_AT_call_column:
        return FIELD_CALL_COLUMN;
    case ATTRIBUTE_DISCRIMINATOR:
        return FIELD_CALL_DISCRIMINATOR;
    case DW_AT_type:
        return FIELD_TYPE;
    case DW_AT_external:
        return FIELD_EXTERNAL;
    case DW_AT_artificial:
        return FIELD_ARTIFICIAL;
    case DW_AT_const_value:
        return FIELD_CONST_VALUE;
    case DW_AT_producer:
        return FIELD_PRODUCER;
    case DW_AT_language:
        return FIELD_LANGUAGE;
    case DW_AT_comp_dir:
        return FIELD_COMP_DIR;
    case DW_AT_stmt_list:
        return FIELD_STMT_LIST;
    case DW_AT_dwo_name:
    case DW_AT_GNU_dwo_name:
        return FIELD_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return FIELD_DWO_ID;
    case DW_AT_addr_base:
    case DW_AT_GNU_addr_base:
        return FIELD_ADDR_BASE;
    case DW_AT_str_offsets_base:
        return FIELD_STR_OFFSETS_BASE;
    case DW_AT_rnglists_base:
        return FIELD_RNGLISTS_BASE;
    case DW_AT_GNU_ranges_base:
        return FIELD_GNU_RANGES_BASE;
    default:
        return FIELD_IGNORED;
    }
}

abbreviation_table *abbreviation_table_new(struct cursor bytes) {
    abbreviation_table *table = g_new(abbreviation_table, 1);
    *table = (abbreviation_table){.unparsed = bytes, .parsed = abbreviation_array_new()};
    return table;
}

void abbreviation_table_free(abbreviation_table *table) {
    for (size_t i = 0; i < table->parsed->count; i++)
        g_free(table->parsed->items[i]);
    abbreviation_array_free(table->parsed);
    g_clear_pointer(&table->out_of_order, g_hash_table_unref);
    g_free(table);
}

// At the end of the table, this fails the cursor and gives NULL.
static struct abbreviation *parse_next(struct cursor *c) {
    struct abbreviation head = {.code = cursor_uleb(c)};
    c->failed |= head.code == 0;
    head.tag = (uint32_t)cursor_uleb(c);
    head.has_children = cursor_u8(c);
    struct attribute_form attributes[MAX_ATTRIBUTES];
    while (!c->failed) {
        uint64_t attribute = cursor_uleb(c);
        uint64_t form = cursor_uleb(c);
        if (!attribute && !form)
            break;
        c->failed |= form > UINT16_MAX || head.attribute_count == MAX_ATTRIBUTES;
        if (c->failed)
            break;
        enum field field = field_of(attribute);
        int64_t constant = form == DW_FORM_implicit_const ? cursor_sleb(c) : 0;
        attributes[head.attribute_count++] =
            (struct attribute_form){.constant = constant, .form = form, .field = field};
        head.fields |= (uint64_t)1 << field;
    }
    if (c->failed)
        return NULL;
    size_t size = head.attribute_count * sizeof attributes[0];
    struct abbreviation *abbreviation = g_malloc(sizeof head + size);
    *abbreviation = head;
    memcpy(abbreviation->attributes, attributes, size);
    return abbreviation;
}

const struct abbreviation *abbreviation_find(abbreviation_table *table, uint64_t code) {
    abbreviation_array *parsed = table->parsed;
    if (code - 1 < parsed->count && parsed->items[code - 1]->code == code)
        return parsed->items[code - 1];
    struct abbreviation *found =
        table->out_of_order ? g_hash_table_lookup(table->out_of_order, &code) : NULL;
    while (!found || found->code != code) {
        found = parse_next(&table->unparsed);
        if (!found)
            return NULL;
        abbreviation_array_append(parsed, found);
        if (found->code == parsed->count)
            continue;
        if (!table->out_of_order)
            table->out_of_order = g_hash_table_new(g_int64_hash, g_int64_equal);
        g_hash_table_insert(table->out_of_order, &found->code, found);
    }
    return found;
}
