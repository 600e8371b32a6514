#include "symbolizer/dwarf/implicit_constants.h"

#include "core/array.h"
#include "core/bytes.h"
#include "core/cursor.h"
#include "core/sorted.h"

#include <dwarf.h>

// Above the vendors' range, and within the 16 bits that LLVM keeps.
enum { FIRST_STAND_IN = 0x4000, STAND_INS = 0x10000 - FIRST_STAND_IN };

struct implicit_constants {
    GPtrArray *specifications; // GBytes: attribute, form and value as encoded, by stand-in.
    GHashTable *stand_ins;     // From those to their attribute codes.
};

struct moved_table {
    uint64_t old_offset, new_offset;
};
DEFINE_ARRAY(moved_tables, struct moved_table);

implicit_constants *implicit_constants_new(void) {
    implicit_constants *self = g_new(implicit_constants, 1);
    self->specifications = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
    self->stand_ins = g_hash_table_new(g_bytes_hash, g_bytes_equal);
    return self;
}

void implicit_constants_free(implicit_constants *self) {
    g_hash_table_unref(self->stand_ins);
    g_ptr_array_unref(self->specifications);
    g_free(self);
}

bool implicit_constants_are_hidden(const implicit_constants *self) {
    return self->specifications->len;
}

struct specification {
    uint64_t attribute, form;
    const uint8_t *bytes;
    size_t size;
};

// Appends what takes the place of the specification. False if that is the specification itself.
typedef bool replace_fn(implicit_constants *self, struct specification old, GString *out);

static bool hide(implicit_constants *self, struct specification old, GString *out) {
    if (old.form != DW_FORM_implicit_const)
        return false;
    g_autoptr(GBytes) key = g_bytes_new(old.bytes, old.size);
    unsigned code = GPOINTER_TO_UINT(g_hash_table_lookup(self->stand_ins, key));
    if (!code && self->specifications->len == STAND_INS)
        return false;
    if (!code) {
        code = FIRST_STAND_IN + self->specifications->len;
        g_hash_table_insert(self->stand_ins, key, GUINT_TO_POINTER(code));
        g_ptr_array_add(self->specifications, g_bytes_ref(key));
    }
    put_uleb(out, code);
    put_uleb(out, DW_FORM_flag_present);
    return true;
}

static bool restore(implicit_constants *self, struct specification old, GString *out) {
    if (old.attribute - FIRST_STAND_IN >= self->specifications->len)
        return false;
    GBytes *original = self->specifications->pdata[old.attribute - FIRST_STAND_IN];
    put_bytes(out, g_bytes_get_data(original, NULL), g_bytes_get_size(original));
    return true;
}

static void copy_table(implicit_constants *self, replace_fn *replace, struct cursor *in,
                       GString *out) {
    for (uint64_t code; (code = cursor_uleb(in));) {
        put_uleb(out, code);
        put_uleb(out, cursor_uleb(in)); // The tag.
        put_le(out, cursor_u8(in), 1);  // Whether it has children.
        struct specification old;
        do {
            size_t start = in->pos;
            old.attribute = cursor_uleb(in);
            old.form = cursor_uleb(in);
            if (old.form == DW_FORM_implicit_const)
                cursor_sleb(in);
            old.bytes = in->data + start;
            old.size = in->pos - start;
            if (!replace(self, old, out))
                put_bytes(out, old.bytes, old.size);
        } while (old.attribute || old.form);
    }
    put_uleb(out, 0);
}

// Each unit's header names the offset of its table.
static fdotap_error *follow_tables(elf_copy *file, const char *name, const moved_tables *tables) {
    size_t size = 0;
    uint8_t *bytes = elf_copy_section(file, name, &size);
    struct cursor units = cursor_over(bytes, size);
    while (cursor_left(&units)) {
        size_t start = units.pos;
        uint64_t length = cursor_le32(&units);
        size_t offset_size = length == UINT32_MAX ? 8 : 4;
        if (offset_size == 8)
            length = cursor_le64(&units);
        uint8_t *body = bytes + units.pos;
        struct cursor unit = cursor_slice(&units, length);
        if (cursor_le16(&unit) >= 5)
            cursor_le16(&unit); // The unit's type and the size of an address.
        uint8_t *field = body + unit.pos;
        uint64_t offset = cursor_le(&unit, offset_size);
        const struct moved_table *table =
            FIND_SORTED(tables->items, tables->count, .old_offset, offset);
        if (unit.failed || !table)
            return error_new(FDOTAP_ERR_MALFORMED,
                             "%s: the unit at offset 0x%zx names no table of abbreviations", name,
                             start);
        uint64_t moved = GUINT64_TO_LE(table->new_offset);
        memcpy(field, &moved, offset_size);
    }
    return NULL;
}

static fdotap_error *rewrite(implicit_constants *self, replace_fn *replace, elf_copy *file) {
    size_t size = 0;
    const uint8_t *bytes = elf_copy_section(file, ".debug_abbrev", &size);
    struct cursor in = cursor_over(bytes, size);
    g_autoptr(GString) out = g_string_new(NULL);
    g_autoptr(moved_tables) tables = moved_tables_new();
    while (cursor_left(&in) && !in.failed) {
        moved_tables_append(tables,
                            (struct moved_table){.old_offset = in.pos, .new_offset = out->len});
        copy_table(self, replace, &in, out);
    }
    if (in.failed)
        return error_new(FDOTAP_ERR_MALFORMED, ".debug_abbrev is cut short at offset 0x%zx",
                         in.pos);
    if (!bytes || !implicit_constants_are_hidden(self))
        return NULL;
    TRY(follow_tables(file, ".debug_info", tables));
    TRY(follow_tables(file, ".debug_types", tables));
    elf_copy_replace_section(file, ".debug_abbrev", out->str, out->len);
    return NULL;
}

fdotap_error *implicit_constants_hide(implicit_constants *self, elf_copy *file) {
    return rewrite(self, hide, file);
}

fdotap_error *implicit_constants_restore(implicit_constants *self, elf_copy *file) {
    return rewrite(self, restore, file);
}
