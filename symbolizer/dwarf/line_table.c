#include "symbolizer/dwarf/line_table.h"

#include <dwarf.h>

bool line_table_open(const struct line_sections *sections, uint64_t offset,
                     struct line_table *ret) {
    *ret = (struct line_table){.sections = *sections, .offset_size = 4};
    struct cursor section = sections->line;
    cursor_seek(&section, offset);
    uint64_t length = cursor_le32(&section);
    if (length == DWARF3_LENGTH_64_BIT) {
        length = cursor_le64(&section);
        ret->offset_size = 8;
    }
    struct cursor c = cursor_slice(&section, length);
    ret->version = cursor_le16(&c);
    if (ret->version >= 5)
        cursor_bytes(&c, 2); // The sizes of an address and a segment selector.
    struct cursor header = cursor_slice(&c, cursor_le(&c, ret->offset_size));
    ret->program = cursor_slice(&c, cursor_left(&c));
    ret->instruction_size = cursor_u8(&header);
    cursor_bytes(&header, ret->version >= 4); // Operations per instruction.
    ret->default_is_statement = cursor_u8(&header);
    ret->line_base = (int8_t)cursor_u8(&header);
    ret->line_range = cursor_u8(&header);
    ret->opcode_base = cursor_u8(&header);
    ret->operand_counts = cursor_bytes(&header, ret->opcode_base - 1U);
    ret->file_tables = header;
    return !header.failed && ret->version >= 2 && ret->version <= 5 && ret->line_range;
}

struct machine {
    struct line_row now; // The registers; `start` is the address.
    struct line_row last;
    bool has_last, is_dropped, default_is_statement;
    line_row_fn *visit;
    void *context;
};

static void start_sequence(struct machine *m) {
    m->now = (struct line_row){.file = 1, .line = 1, .is_statement = m->default_is_statement};
    m->has_last = m->is_dropped = false;
}

// A row's end is known only when the next one comes.
static inline void append_row(struct machine *m) {
    m->now.view = m->has_last && m->now.start == m->last.start ? m->last.view + 1 : 0;
    if (!m->has_last) {
        m->now.sequence_start = m->now.start;
        m->has_last = true;
    } else if (m->now.start < m->last.start) {
        m->is_dropped = true;
    } else if ((m->now.start > m->last.start || m->last.is_statement) && !m->is_dropped) {
        m->last.end = m->now.start;
        m->visit(&m->last, m->context);
    }
    m->last = m->now;
    m->now.discriminator = 0;
}

static void run_extended_opcode(struct machine *m, struct cursor *program) {
    struct cursor c = cursor_slice(program, cursor_uleb(program));
    switch (cursor_u8(&c)) {
    case DW_LNE_end_sequence:
        append_row(m);
        start_sequence(m);
        break;
    case DW_LNE_set_address:
        m->now.start = cursor_le(&c, MIN(cursor_left(&c), 8));
        break;
    case DW_LNE_set_discriminator:
        m->now.discriminator = cursor_uleb(&c);
        break;
    default:
        break;
    }
    program->failed |= c.failed;
}

bool line_table_run(const struct line_table *table, line_row_fn *visit, void *context) {
    struct machine m = {
        .default_is_statement = table->default_is_statement, .visit = visit, .context = context};
    start_sequence(&m);
    struct cursor c = table->program;
    const uint64_t step = table->instruction_size;
    while (cursor_left(&c)) {
        uint8_t opcode = cursor_u8(&c);
        if (opcode >= table->opcode_base) {
            uint8_t special = opcode - table->opcode_base;
            m.now.start += step * (special / table->line_range);
            m.now.line += table->line_base + special % table->line_range;
            append_row(&m);
            continue;
        }
        switch (opcode) {
        case 0:
            run_extended_opcode(&m, &c);
            break;
        case DW_LNS_copy:
            append_row(&m);
            break;
        case DW_LNS_advance_pc:
            m.now.start += step * cursor_uleb(&c);
            break;
        case DW_LNS_advance_line:
            m.now.line += (uint32_t)cursor_sleb(&c);
            break;
        case DW_LNS_set_file:
            m.now.file = cursor_uleb(&c);
            break;
        case DW_LNS_set_column:
            m.now.column = cursor_uleb(&c);
            break;
        case DW_LNS_negate_stmt:
            m.now.is_statement = !m.now.is_statement;
            break;
        case DW_LNS_const_add_pc:
            m.now.start += step * ((255U - table->opcode_base) / table->line_range);
            break;
        case DW_LNS_fixed_advance_pc:
            m.now.start += cursor_le16(&c);
            break;
        default:
            for (unsigned i = 0; i < table->operand_counts[opcode - 1]; i++)
                cursor_uleb(&c);
        }
    }
    return !c.failed && !m.has_last;
}

struct file_entry {
    const char *name, *path;
    uint64_t directory;
};

struct line_files {
    const char *unit_directory;
    GArray *directories, *files; // struct file_entry.
};

static const char *string_at(struct cursor section, uint64_t offset) {
    cursor_seek(&section, offset);
    return cursor_string(&section);
}

// Reads one field of a version 5 entry, as a string or as a number.
static const char *read_field(const struct line_table *table, struct cursor *c, uint64_t form,
                              uint64_t *ret_number) {
    switch (form) {
    case DW_FORM_string:
        return cursor_string(c);
    case DW_FORM_line_strp:
        return string_at(table->sections.line_str, cursor_le(c, table->offset_size));
    case DW_FORM_strp:
        return string_at(table->sections.str, cursor_le(c, table->offset_size));
    case DW_FORM_udata:
        *ret_number = cursor_uleb(c);
        break;
    case DW_FORM_data1:
        *ret_number = cursor_u8(c);
        break;
    case DW_FORM_data2:
        *ret_number = cursor_le16(c);
        break;
    case DW_FORM_data4:
        *ret_number = cursor_le32(c);
        break;
    case DW_FORM_data8:
        *ret_number = cursor_le64(c);
        break;
    case DW_FORM_data16:
        cursor_bytes(c, 16);
        break;
    case DW_FORM_block:
        cursor_bytes(c, cursor_uleb(c));
        break;
    default:
        c->failed = true;
    }
    return NULL;
}

static void read_described_entries(const struct line_table *table, struct cursor *c, GArray *out) {
    unsigned field_count = cursor_u8(c);
    const struct cursor format = *c;
    for (unsigned i = 0; i < 2 * field_count; i++)
        cursor_uleb(c);
    for (uint64_t left = cursor_uleb(c); left && field_count; left--) {
        struct file_entry entry = {0};
        struct cursor fields = format;
        for (unsigned i = 0; i < field_count; i++) {
            uint64_t content = cursor_uleb(&fields), number = 0;
            const char *text = read_field(table, c, cursor_uleb(&fields), &number);
            if (content == DW_LNCT_path)
                entry.name = text;
            else if (content == DW_LNCT_directory_index)
                entry.directory = number;
        }
        if (c->failed)
            return;
        g_array_append_val(out, entry);
    }
}

// Before version 5, both lists count from 1.
static void read_fixed_entries(struct cursor *c, bool are_files, GArray *out) {
    g_array_set_size(out, 1);
    for (const char *name; (name = cursor_string(c)) && *name;) {
        struct file_entry entry = {.name = name};
        if (are_files) {
            entry.directory = cursor_uleb(c);
            cursor_uleb(c); // Its time.
            cursor_uleb(c); // Its size.
        }
        g_array_append_val(out, entry);
    }
}

line_files *line_files_new(const struct line_table *table, const char *directory) {
    line_files *files = g_new(line_files, 1);
    *files = (line_files){directory, g_array_new(false, true, sizeof(struct file_entry)),
                          g_array_new(false, true, sizeof(struct file_entry))};
    struct cursor c = table->file_tables;
    if (table->version >= 5) {
        read_described_entries(table, &c, files->directories);
        read_described_entries(table, &c, files->files);
    } else {
        read_fixed_entries(&c, false, files->directories);
        read_fixed_entries(&c, true, files->files);
    }
    return files;
}

void line_files_free(line_files *files) {
    if (!files)
        return;
    g_array_unref(files->directories);
    g_array_unref(files->files);
    g_free(files);
}

const char *line_files_path(line_files *files, uint64_t index, GStringChunk *strings) {
    if (index >= files->files->len)
        return NULL;
    struct file_entry *file = &g_array_index(files->files, struct file_entry, index);
    if (file->path || !file->name)
        return file->path;
    const char *directory = "", *base = "";
    if (*file->name != '/') {
        if (file->directory < files->directories->len)
            directory =
                g_array_index(files->directories, struct file_entry, file->directory).name ?: "";
        if (*directory != '/' && g_strcmp0(directory, files->unit_directory) != 0)
            base = files->unit_directory ?: "";
    }
    g_autofree char *path = g_build_filename(base, directory, file->name, NULL);
    file->path = g_string_chunk_insert_const(strings, path);
    return file->path;
}
