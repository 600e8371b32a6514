// A unit's abbreviations. Each gives the tag of some entries, and the attributes and forms that
// follow. They are parsed only as far as needed, since most units are asked for one entry.
#pragma once

#include "core/cursor.h"

// The attributes that fdotap reads. An entry has a slot for each.
enum field {
    FIELD_IGNORED,
    FIELD_SIBLING,
    FIELD_NAME,
    FIELD_LINKAGE_NAME,
    FIELD_ORIGIN, // DW_AT_abstract_origin or DW_AT_specification.
    FIELD_DECLARATION,
    FIELD_DECL_FILE,
    FIELD_DECL_LINE,
    FIELD_LOW_PC,
    FIELD_HIGH_PC,
    FIELD_RANGES,
    FIELD_ENTRY_PC,
    FIELD_ENTRY_VIEW,
    FIELD_CALL_FILE,
    FIELD_CALL_LINE,
    FIELD_CALL_COLUMN,
    FIELD_CALL_DISCRIMINATOR,
    // For mangling.
    FIELD_TYPE,
    FIELD_EXTERNAL,
    FIELD_ARTIFICIAL,
    FIELD_CONST_VALUE,
    // Of a unit's first entry.
    FIELD_PRODUCER,
    FIELD_LANGUAGE,
    FIELD_COMP_DIR,
    FIELD_STMT_LIST,
    FIELD_DWO_NAME,
    FIELD_DWO_ID,
    FIELD_ADDR_BASE,
    FIELD_STR_OFFSETS_BASE,
    FIELD_RNGLISTS_BASE,
    FIELD_GNU_RANGES_BASE,
    FIELD_COUNT,
};

struct attribute_form {
    int64_t constant; // Of DW_FORM_implicit_const.
    uint16_t form;
    uint8_t field; // enum field.
};

struct abbreviation {
    uint64_t code;
    uint64_t fields; // A bit for each enum field.
    uint32_t tag, attribute_count;
    bool has_children;
    struct attribute_form attributes[];
};

typedef struct abbreviation_table abbreviation_table;

// The table starts at the cursor's position.
abbreviation_table *abbreviation_table_new(struct cursor bytes);
void abbreviation_table_free(abbreviation_table *table);

// NULL if the table ends, or is damaged, before that code.
const struct abbreviation *abbreviation_find(abbreviation_table *table, uint64_t code);
