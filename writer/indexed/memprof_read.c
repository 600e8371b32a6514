#include "writer/indexed/memprof_file.h"

#include "writer/indexed/damage.h"
#include "writer/indexed/names.h"

#include <inttypes.h>

static fdotap_error *read_schema(struct cursor *c, struct memprof_section *section) {
    uint64_t count = cursor_le64(c);
    for (uint64_t i = 0; i < count; i++) {
        uint64_t field = cursor_le64(c);
        if (c->failed)
            break;
        if (!field || field >= MEMPROF_FIELD_END || section->schema >> field & 1)
            return indexed_malformed("MemProf field %" PRIu64 " is unknown or repeated", field);
        section->schema |= 1u << field;
        section->fields[i] = field;
    }
    return c->failed ? indexed_truncated("MemProf header") : NULL;
}

static fdotap_error *open_tables(struct cursor file, struct memprof_section *section) {
    uint64_t record_index = cursor_le64(&file);
    uint64_t frame_items = cursor_le64(&file), frame_index = cursor_le64(&file);
    uint64_t stack_items = cursor_le64(&file), stack_index = cursor_le64(&file);
    TRY(read_schema(&file, section));
    TRY(table_open("MemProf record table", file, record_index, &section->records));
    cursor_seek(&file, frame_items);
    TRY(table_open("MemProf frame table", file, frame_index, &section->frame_table));
    cursor_seek(&file, stack_items);
    TRY(table_open("MemProf stack table", file, stack_index, &section->stack_table));
    section->stack_table.omits_key_size = true;
    return NULL;
}

static fdotap_error *open_arrays(struct cursor file, struct memprof_section *section) {
    uint64_t stack_array = cursor_le64(&file);
    uint64_t record_items = cursor_le64(&file), record_index = cursor_le64(&file);
    uint64_t static_data = 0;
    if (section->version >= MEMPROF_VERSION_STATIC_DATA) {
        static_data = cursor_le64(&file);
        struct cursor summary = cursor_slice(&file, UINT64_C(8) * cursor_le32(&file));
        for (int field = 0; field < MEMPROF_SUMMARY_END; field++)
            section->summary[field] = cursor_le64(&summary);
    }
    TRY(read_schema(&file, section));
    if (stack_array < file.pos || record_items < stack_array ||
        (static_data && static_data < record_index))
        return indexed_malformed("the parts of the MemProf section are out of order");
    section->frame_array = cursor_slice(&file, stack_array - file.pos);
    section->stack_array = cursor_slice(&file, record_items - stack_array);
    TRY(table_open("MemProf record table", file, record_index, &section->records));
    if (static_data) {
        section->static_data = file;
        cursor_seek(&section->static_data, static_data);
    }
    return NULL;
}

fdotap_error *memprof_section_open(struct cursor file, struct memprof_section *ret) {
    uint64_t version = cursor_le64(&file);
    if (file.failed)
        return indexed_truncated("MemProf header");
    // The first layout had no version, and starts with an offset instead.
    if (version < MEMPROF_VERSION_OLDEST || version > MEMPROF_VERSION_LATEST)
        return error_with_hint(
            error_new(FDOTAP_ERR_VERSION, "unsupported version %" PRIu64 " of MemProf",
                      version > file.pos ? 0 : version),
            "fdotap reads %d to %d; give llvm-profdata merge --memprof-version=%d",
            MEMPROF_VERSION_OLDEST, MEMPROF_VERSION_LATEST, MEMPROF_VERSION_ARRAYS);
    *ret = (struct memprof_section){.version = version};
    return version < MEMPROF_VERSION_ARRAYS ? open_tables(file, ret) : open_arrays(file, ret);
}

struct loader {
    const struct memprof_section *section;
    memprof *profile;
    // The stacks decoded so far: by id in version 2, later by the word that holds their leaf. Each
    // word is thus decoded once, however many stacks share it.
    GHashTable *stacks;
    GArray *words;
};

static bool read_frame(struct cursor c, struct memprof_frame *ret) {
    ret->function = cursor_le64(&c);
    ret->line_offset = cursor_le32(&c);
    ret->column = cursor_le32(&c);
    ret->is_inline = cursor_u8(&c);
    return !c.failed;
}

static fdotap_error *bad_stack(uint64_t id) {
    return indexed_malformed("MemProf call stack %" PRIu64 " is missing or damaged", id);
}

static fdotap_error *check_depth(uint64_t id, uint64_t depth) {
    if (depth > MEMPROF_MAX_DEPTH)
        return indexed_damage(FDOTAP_ERR_TOO_LARGE,
                              "a MemProf call stack has %" PRIu64 " frames; the limit is %d", depth,
                              MEMPROF_MAX_DEPTH);
    return depth ? NULL : bad_stack(id);
}

static fdotap_error *stack_from_table(struct loader *loader, uint64_t id,
                                      const struct memprof_stack **ret) {
    *ret = g_hash_table_lookup(loader->stacks, GSIZE_TO_POINTER(id));
    if (*ret)
        return NULL;
    struct table_item stack, item;
    bool found;
    TRY(table_find(&loader->section->stack_table, id, NULL, 0, &stack, &found));
    size_t depth = found ? stack.data.size / 8 : 0;
    TRY(check_depth(id, depth));
    while (depth--) {
        cursor_seek(&stack.data, 8 * depth);
        TRY(table_find(&loader->section->frame_table, cursor_le64(&stack.data), NULL, 0, &item,
                       &found));
        struct memprof_frame frame;
        if (!found || !read_frame(item.data, &frame))
            return bad_stack(id);
        *ret = memprof_push(loader->profile, *ret, &frame);
    }
    g_hash_table_insert(loader->stacks, GSIZE_TO_POINTER(id), (void *)*ret);
    return NULL;
}

static int64_t word_at(struct cursor *array, uint64_t index) {
    cursor_seek(array, 4 * index);
    return (int32_t)cursor_le32(array);
}

// Jumps only lead forward and each step uses up one frame, so no array can make this loop.
static fdotap_error *stack_from_array(struct loader *loader, uint64_t id,
                                      const struct memprof_stack **ret) {
    struct cursor array = loader->section->stack_array;
    uint64_t depth = (uint32_t)word_at(&array, id);
    TRY(check_depth(id, depth));
    const struct memprof_stack *stack = NULL;
    g_array_set_size(loader->words, 0);
    for (uint64_t index = id + 1; depth; depth--, index++) {
        int64_t word = word_at(&array, index);
        index -= MIN(word, 0);
        if (word_at(&array, index) < 0 || array.failed)
            return bad_stack(id);
        stack = g_hash_table_lookup(loader->stacks, GSIZE_TO_POINTER(index));
        if (stack)
            break;
        g_array_append_val(loader->words, index);
    }
    if (stack && stack->depth != depth)
        return bad_stack(id);
    for (size_t i = loader->words->len; i--;) {
        uint64_t index = g_array_index(loader->words, uint64_t, i);
        struct cursor frames = loader->section->frame_array;
        cursor_seek(&frames, word_at(&array, index) * MEMPROF_FRAME_SIZE);
        struct memprof_frame frame;
        if (!read_frame(frames, &frame))
            return bad_stack(id);
        stack = memprof_push(loader->profile, stack, &frame);
        g_hash_table_insert(loader->stacks, GSIZE_TO_POINTER(index), (void *)stack);
    }
    *ret = stack;
    return NULL;
}

static fdotap_error *bad_record(void) {
    return indexed_malformed("a MemProf record does not fit its size or its key");
}

static fdotap_error *read_stack(struct loader *loader, struct cursor *c,
                                const struct memprof_stack **ret) {
    bool has_arrays = loader->section->version >= MEMPROF_VERSION_ARRAYS;
    uint64_t id = cursor_le(c, has_arrays ? 4 : 8);
    if (c->failed)
        return bad_record();
    return has_arrays ? stack_from_array(loader, id, ret) : stack_from_table(loader, id, ret);
}

static fdotap_error *load_record(struct loader *loader, struct table_item item) {
    struct cursor *c = &item.data;
    uint64_t function = cursor_le64(&item.key);
    const struct memprof_stack *stack = NULL;
    for (uint64_t left = cursor_le64(c); left; left--) {
        TRY(read_stack(loader, c, &stack));
        struct memprof_block block = {0};
        for (const uint8_t *field = loader->section->fields; *field; field++)
            block.field[*field] = cursor_le(c, memprof_fields[*field].width);
        memprof_file_context(loader->profile, function, stack, &block, 1);
    }
    bool has_callees = loader->section->version >= MEMPROF_VERSION_STATIC_DATA;
    for (uint64_t left = cursor_le64(c); left; left--) {
        TRY(read_stack(loader, c, &stack));
        struct memprof_call_site *site = memprof_file_call_site(loader->profile, function, stack);
        uint64_t callees = has_callees ? cursor_le64(c) : 0;
        for (; callees && cursor_expect(c, callees, 8); callees--)
            memprof_add_callee(site, cursor_le64(c));
    }
    return c->failed || cursor_left(c) || function != item.hash ? bad_record() : NULL;
}

static fdotap_error *load_static_data(struct cursor c, memprof *profile) {
    uint64_t string_count = cursor_le64(&c), cold_count = cursor_le64(&c);
    g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);
    TRY(names_read(&c, "names of static data", names));
    if (string_count > names->len || cold_count != names->len - string_count)
        return indexed_malformed("the names of static data are miscounted");
    for (size_t i = string_count; i < names->len; i++)
        memprof_add_cold_data(profile, names->pdata[i]);
    for (uint64_t left = cursor_le64(&c); left && cursor_expect(&c, left, 8); left--)
        memprof_add_cold_literal(profile, cursor_le64(&c));

    g_autofree const char **files = g_new0(const char *, string_count);
    g_autofree bool *has_record = g_new0(bool, string_count);
    for (uint64_t left = cursor_le64(&c); left && !c.failed; left--) {
        uint64_t id = cursor_le64(&c);
        bool is_literal = cursor_u8(&c);
        uint64_t accesses = cursor_le64(&c), locations = cursor_le64(&c);
        if (!cursor_expect(&c, locations, 12))
            break;
        if (!is_literal && (id >= string_count || has_record[id]))
            return indexed_malformed("a record of static data has no name of its own");
        if (!is_literal)
            has_record[id] = true;
        struct memprof_data *data =
            memprof_add_data(profile, is_literal ? NULL : names->pdata[id], id, accesses);
        while (locations--) {
            uint64_t file = cursor_le64(&c);
            if (file >= string_count)
                return indexed_malformed("a location of static data has no file");
            files[file] = files[file] ?: memprof_intern_file(profile, names->pdata[file]);
            memprof_add_location(data, files[file], cursor_le32(&c));
        }
    }
    return c.failed ? indexed_truncated("static data") : NULL;
}

fdotap_error *memprof_section_load(const struct memprof_section *section, const char *function,
                                   memprof **ret) {
    g_autoptr(memprof) profile = memprof_new();
    g_autoptr(GHashTable) stacks = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) words = g_array_new(false, false, sizeof(uint64_t));
    struct loader loader = {section, profile, stacks, words};
    profile->schema = section->schema;
    struct table_item item;
    if (section->version && function) {
        bool found;
        TRY(table_find(&section->records, memprof_function_id(function), NULL, 0, &item, &found));
        if (found)
            TRY(load_record(&loader, item));
    } else if (section->version) {
        struct table_walk walk = table_walk_start(&section->records);
        while (table_walk_next(&walk, &item))
            TRY(load_record(&loader, item));
        TRY(walk.error);
        if (section->static_data.data)
            TRY(load_static_data(section->static_data, profile));
    }
    *ret = g_steal_pointer(&profile);
    return NULL;
}
