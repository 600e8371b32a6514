#include "writer/indexed/memprof_file.h"

#include "core/bytes.h"
#include "writer/indexed/names.h"

#include <xxhash.h>

// The stack array is built backwards, roots first, so that a stack can jump to the callers that an
// earlier one has put there. Positions count from its end, starting at 1.
struct writer {
    const memprof *profile;
    uint32_t version;
    GString *frames;
    GHashTable *frame_indexes; // A stack, as its leaf, to that frame's index plus 1.
    GArray *words;
    GHashTable *leaf_positions, *depth_positions; // By stack.
};

static guint leaf_hash(const void *stack) {
    const struct memprof_frame *frame = &((const struct memprof_stack *)stack)->frame;
    uint64_t words[] = {frame->function, frame->line_offset, frame->column};
    return XXH3_64bits(words, sizeof words);
}

static gboolean leaf_equal(const void *a, const void *b) {
    return memprof_frame_equal(&((const struct memprof_stack *)a)->frame,
                               &((const struct memprof_stack *)b)->frame);
}

static uint32_t number_of(GHashTable *table, const void *key) {
    return GPOINTER_TO_UINT(g_hash_table_lookup(table, key));
}

static uint32_t frame_index(struct writer *writer, const struct memprof_stack *stack) {
    uint32_t number = number_of(writer->frame_indexes, stack);
    if (!number) {
        number = g_hash_table_size(writer->frame_indexes) + 1;
        g_hash_table_insert(writer->frame_indexes, (void *)stack, GUINT_TO_POINTER(number));
        put_le64(writer->frames, stack->frame.function);
        put_le32(writer->frames, stack->frame.line_offset);
        put_le32(writer->frames, stack->frame.column);
        put_le(writer->frames, stack->frame.is_inline, 1);
    }
    return number - 1;
}

static void *add_word(struct writer *writer, uint32_t word) {
    g_array_append_val(writer->words, word);
    return GUINT_TO_POINTER(writer->words->len);
}

static void add_frames(struct writer *writer, const struct memprof_stack *stack) {
    uint32_t position = number_of(writer->leaf_positions, stack);
    if (position) {
        add_word(writer, position - (writer->words->len + 1));
    } else if (stack) {
        add_frames(writer, stack->callers);
        g_hash_table_insert(writer->leaf_positions, (void *)stack,
                            add_word(writer, frame_index(writer, stack)));
    }
}

static void add_stacks(struct writer *writer, GTree *by_stack) {
    TREE_FOR_EACH(node, by_stack) {
        struct memprof_stack *stack = g_tree_node_key(node);
        if (g_hash_table_contains(writer->depth_positions, stack))
            continue;
        add_frames(writer, stack);
        g_hash_table_insert(writer->depth_positions, stack, add_word(writer, stack->depth));
    }
}

static void put_stack_id(const struct writer *writer, const struct memprof_stack *stack,
                         GString *out) {
    put_le32(out, writer->words->len - number_of(writer->depth_positions, stack));
}

static void encode_record(const void *value, GString *out, void *context) {
    const struct memprof_record *record = value;
    const struct writer *writer = context;
    put_le64(out, g_tree_nnodes(record->contexts));
    TREE_FOR_EACH(node, record->contexts) {
        const struct memprof_context *allocation = g_tree_node_value(node);
        put_stack_id(writer, allocation->stack, out);
        struct memprof_block block = memprof_narrow(&allocation->block);
        for (int field = MEMPROF_ALLOC_COUNT; field < MEMPROF_FIELD_END; field++)
            if (writer->profile->schema >> field & 1)
                put_le(out, block.field[field], memprof_fields[field].width);
    }
    put_le64(out, g_tree_nnodes(record->call_sites));
    TREE_FOR_EACH(node, record->call_sites) {
        const struct memprof_call_site *site = g_tree_node_value(node);
        put_stack_id(writer, site->stack, out);
        if (writer->version < MEMPROF_VERSION_STATIC_DATA)
            continue;
        put_le64(out, site->callees ? g_tree_nnodes(site->callees) : 0);
        if (site->callees)
            TREE_FOR_EACH(callee, site->callees)
                put_le64(out, *(const uint64_t *)g_tree_node_key(callee));
    }
}

struct strings {
    GPtrArray *list;
    GHashTable *numbers; // Index plus 1.
};

static uint64_t string_index(struct strings *strings, const char *text) {
    if (!g_hash_table_contains(strings->numbers, text)) {
        g_ptr_array_add(strings->list, (void *)text);
        g_hash_table_insert(strings->numbers, (void *)text, GUINT_TO_POINTER(strings->list->len));
    }
    return number_of(strings->numbers, text) - 1;
}

static void put_data_records(GTree *tree, bool is_literal, struct strings *strings, GString *out) {
    TREE_FOR_EACH(node, tree) {
        const void *key = g_tree_node_key(node);
        const struct memprof_data *data = g_tree_node_value(node);
        put_le64(out, is_literal ? *(const uint64_t *)key : string_index(strings, key));
        put_le(out, is_literal, 1);
        put_le64(out, data->accesses);
        put_le64(out, g_tree_nnodes(data->locations));
        TREE_FOR_EACH(location_node, data->locations) {
            const struct memprof_location *location = g_tree_node_key(location_node);
            put_le64(out, string_index(strings, location->file));
            put_le32(out, location->line);
        }
    }
}

static void put_static_data(const memprof *profile, GString *out) {
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GHashTable) numbers = g_hash_table_new(g_str_hash, g_str_equal);
    struct strings strings = {names, numbers};
    g_autoptr(GString) records = g_string_new(NULL);
    put_le64(records, g_tree_nnodes(profile->symbols) + g_tree_nnodes(profile->literals));
    put_data_records(profile->symbols, false, &strings, records);
    put_data_records(profile->literals, true, &strings, records);

    size_t string_count = names->len;
    TREE_FOR_EACH(node, profile->cold_symbols)
        if (memprof_is_cold_data(profile, g_tree_node_key(node), 0))
            g_ptr_array_add(names, g_tree_node_key(node));
    put_le64(out, string_count);
    put_le64(out, names->len - string_count);
    names_write(names, out);

    size_t count_field = out->len;
    put_le64(out, 0);
    TREE_FOR_EACH(node, profile->cold_literals) {
        uint64_t literal = *(const uint64_t *)g_tree_node_key(node);
        if (memprof_is_cold_data(profile, NULL, literal))
            put_le64(out, literal);
    }
    patch_le(out, count_field, (out->len - count_field) / 8 - 1, 8);
    put_bytes(out, records->str, records->len);
}

static void put_summary(const memprof *profile, GString *out) {
    uint64_t summary[MEMPROF_SUMMARY_END];
    memprof_summarize(profile, summary);
    put_le32(out, MEMPROF_SUMMARY_END);
    for (int field = 0; field < MEMPROF_SUMMARY_END; field++)
        put_le64(out, summary[field]);
}

fdotap_error *memprof_section_write(const memprof *profile, uint32_t version, GString *out) {
    g_autoptr(GString) frames = g_string_new(NULL);
    g_autoptr(GHashTable) frame_indexes = g_hash_table_new(leaf_hash, leaf_equal);
    g_autoptr(GArray) words = g_array_new(false, false, sizeof(uint32_t));
    g_autoptr(GHashTable) leaves = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) depths = g_hash_table_new(NULL, NULL);
    struct writer writer = {profile, version, frames, frame_indexes, words, leaves, depths};
    g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct table_entry));
    TREE_FOR_EACH(node, profile->records) {
        const struct memprof_record *record = g_tree_node_value(node);
        add_stacks(&writer, record->contexts);
        add_stacks(&writer, record->call_sites);
        struct table_entry entry = {record->function, &record->function, 8, record};
        g_array_append_val(entries, entry);
    }

    put_le64(out, version);
    size_t offsets = out->len;
    for (int i = 0; i < (version >= MEMPROF_VERSION_STATIC_DATA ? 4 : 3); i++)
        put_le64(out, 0);
    if (version >= MEMPROF_VERSION_STATIC_DATA)
        put_summary(profile, out);
    put_le64(out, __builtin_popcount(profile->schema));
    for (int field = MEMPROF_ALLOC_COUNT; field < MEMPROF_FIELD_END; field++)
        if (profile->schema >> field & 1)
            put_le64(out, field);

    put_bytes(out, frames->str, frames->len);
    patch_le(out, offsets, out->len, 8);
    for (size_t i = words->len; i--;)
        put_le32(out, g_array_index(words, uint32_t, i));
    patch_le(out, offsets + 8, out->len, 8);
    uint64_t index_offset;
    TRY(table_write(entries, encode_record, &writer, out, &index_offset));
    patch_le(out, offsets + 16, index_offset, 8);
    if (version >= MEMPROF_VERSION_STATIC_DATA && memprof_has_static_data(profile)) {
        patch_le(out, offsets + 24, out->len, 8);
        put_static_data(profile, out);
    }
    return NULL;
}
