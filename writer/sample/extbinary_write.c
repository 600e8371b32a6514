// Writes the same bytes as llvm-profdata does for the same profile.
#include "writer/sample/extbinary.h"

#include "core/bytes.h"
#include "core/numbers.h"
#include "core/scan.h"
#include "writer/sample/context_names.h"
#include "writer/sample/formats.h"
#include "writer/sample/name_table.h"

#include <zlib.h>

struct top_level {
    const struct sample_node *node;
    context_frame_array *frames; // Only in a profile of contexts.
    uint32_t index;              // Of its name or its context.
    size_t offset;               // In the section of profiles, once that is written.
};

struct writer {
    const sample_profile *profile;
    name_table *names;
    struct top_level *functions; // Hottest first.
    GPtrArray *contexts;         // The same, in the order of their frames. Empty without contexts.
    bool has_vtables;
};

// Each of these appends one section, and returns its flags.
typedef uint64_t section_fn(struct writer *writer, GString *out);

static uint64_t put_summary(struct writer *writer, GString *out) {
    const sample_profile *profile = writer->profile;
    struct sample_summary summary = sample_profile_summarize(profile);
    put_uleb(out, summary.records.total);
    put_uleb(out, summary.records.max_count);
    put_uleb(out, summary.max_head);
    put_uleb(out, summary.records.count);
    put_uleb(out, summary.functions);
    put_uleb(out, SUMMARY_CUTOFFS);
    for (size_t i = 0; i < SUMMARY_CUTOFFS; i++) {
        put_uleb(out, summary.records.cutoffs[i].cutoff);
        put_uleb(out, summary.records.cutoffs[i].min_count);
        put_uleb(out, summary.records.cutoffs[i].count);
    }
    return (profile->encoding.partial ? SUMMARY_PARTIAL : 0) |
           (profile->encoding.contexts ? SUMMARY_FULL_CONTEXT : 0) |
           (profile->encoding.preinlined ? SUMMARY_PREINLINED : 0) |
           (writer->has_vtables ? SUMMARY_VTABLES : 0) |
           (profile->encoding.flow_sensitive ? SUMMARY_FLOW_SENSITIVE : 0);
}

static uint64_t hash_in_name(const char *name) {
    uint64_t hash = 0;
    scan_digits(&name, NULL, 10, &hash);
    return hash;
}

static uint64_t put_names(struct writer *writer, GString *out) {
    const sample_profile *profile = writer->profile;
    const GPtrArray *names = writer->names->names;
    uint64_t flags = profile->encoding.md5 ? NAMES_MD5 | NAMES_FIXED_LENGTH : 0;
    put_uleb(out, names->len);
    for (guint i = 0; i < names->len; i++) {
        const char *name = names->pdata[i];
        if (profile->names_are_hashes)
            put_le64(out, hash_in_name(name));
        else if (profile->encoding.md5)
            put_le64(out, llvm_name_hash(name, strlen(name)));
        else
            put_string(out, name);
        // Without the flag Clang strips this suffix from its own names, and then finds no hash.
        if (strstr(name, ".__uniq."))
            flags |= NAMES_UNIQUE_SUFFIX;
    }
    return flags | (profile->encoding.unique_names ? NAMES_UNIQUE_SUFFIX : 0);
}

static void put_place(GString *out, uint64_t place) {
    put_uleb(out, place_line(place));
    put_uleb(out, place_discriminator(place));
}

static uint64_t put_contexts(struct writer *writer, GString *out) {
    put_uleb(out, writer->contexts->len);
    for (guint i = 0; i < writer->contexts->len; i++) {
        const struct top_level *context = writer->contexts->pdata[i];
        put_uleb(out, context->frames->count);
        for (guint k = 0; k < context->frames->count; k++) {
            put_uleb(out, name_table_index(writer->names, context->frames->items[k].name));
            put_place(out, context->frames->items[k].place);
        }
    }
    return 0;
}

static void put_calls(const name_table *names, GString *out, const struct sample_call *calls,
                      uint32_t count) {
    g_autofree struct sample_call *hottest = sample_calls_hottest(calls, count);
    for (uint32_t i = 0; i < count; i++) {
        put_uleb(out, name_table_index(names, hottest[i].target));
        put_uleb(out, hottest[i].count);
    }
}

static void put_vtables(const name_table *names, GString *out, const struct sample_node *node) {
    const struct sample_call *all = node->vtables;
    uint32_t sites = 0;
    for (uint32_t i = 0; i < node->vtable_count; i++)
        sites += !i || all[i].place != all[i - 1].place;
    put_uleb(out, sites);
    for (uint32_t i = 0, end = 0; i < node->vtable_count;) {
        while (end < node->vtable_count && all[end].place == all[i].place)
            end++;
        put_place(out, all[i].place);
        put_uleb(out, end - i);
        for (; i < end; i++) {
            put_uleb(out, name_table_index(names, all[i].target));
            put_uleb(out, all[i].count);
        }
    }
}

static void put_body(const struct writer *writer, GString *out, const struct sample_node *node) {
    const name_table *names = writer->names;
    put_uleb(out, node->total);
    put_uleb(out, node->record_count);
    for (uint32_t i = 0, next_call = 0; i < node->record_count; i++) {
        uint32_t calls = sample_node_calls_at(node, next_call, node->records[i].place);
        put_place(out, node->records[i].place);
        put_uleb(out, node->records[i].count);
        put_uleb(out, calls);
        if (calls)
            put_calls(names, out, &node->calls[next_call], calls);
        next_call += calls;
    }
    put_uleb(out, node->child_count);
    for (uint32_t i = 0; i < node->child_count; i++) {
        put_place(out, node->children[i]->place);
        put_uleb(out, name_table_index(names, node->children[i]->name));
        put_body(writer, out, node->children[i]);
    }
    if (writer->has_vtables)
        put_vtables(names, out, node);
}

static uint64_t put_profiles(struct writer *writer, GString *out) {
    size_t start = out->len;
    for (uint32_t i = 0; i < writer->profile->top.child_count; i++) {
        struct top_level *function = &writer->functions[i];
        function->offset = out->len - start;
        put_uleb(out, function->node->head);
        put_uleb(out, function->index);
        put_body(writer, out, function->node);
    }
    return 0;
}

static uint64_t put_symbols(struct writer *writer, GString *out) {
    g_autoptr(name_table) symbols = name_table_new();
    GHashTableIter each;
    g_hash_table_iter_init(&each, writer->profile->symbols);
    for (void *name; g_hash_table_iter_next(&each, &name, NULL);)
        name_table_add(symbols, name);
    name_table_sort(symbols);
    for (guint i = 0; i < symbols->names->len; i++)
        put_string(out, symbols->names->pdata[i]);
    return 0;
}

// Clang loads a context together with those that follow it and extend it.
static uint64_t put_offsets(struct writer *writer, GString *out) {
    bool has_contexts = writer->profile->encoding.contexts;
    put_uleb(out, writer->profile->top.child_count);
    for (uint32_t i = 0; i < writer->profile->top.child_count; i++) {
        const struct top_level *function =
            has_contexts ? writer->contexts->pdata[i] : &writer->functions[i];
        put_uleb(out, function->index);
        put_uleb(out, function->offset);
    }
    return has_contexts ? OFFSETS_ORDERED : 0;
}

static void put_facts(const struct writer *writer, GString *out, uint64_t flags,
                      const struct sample_node *node) {
    if (flags & METADATA_PROBES)
        put_uleb(out, node->checksum);
    if (flags & METADATA_ATTRIBUTES)
        put_uleb(out, node->attributes);
    if (writer->profile->encoding.contexts)
        return;
    put_uleb(out, node->child_count);
    for (uint32_t i = 0; i < node->child_count; i++) {
        put_place(out, node->children[i]->place);
        put_uleb(out, name_table_index(writer->names, node->children[i]->name));
        put_facts(writer, out, flags, node->children[i]);
    }
}

static uint64_t put_metadata(struct writer *writer, GString *out) {
    const struct sample_encoding *encoding = &writer->profile->encoding;
    uint64_t flags = (encoding->probes ? METADATA_PROBES : 0) |
                     (encoding->contexts || encoding->preinlined ? METADATA_ATTRIBUTES : 0);
    for (uint32_t i = 0; flags && i < writer->profile->top.child_count; i++) {
        put_uleb(out, writer->functions[i].index);
        put_facts(writer, out, flags, writer->functions[i].node);
    }
    return flags;
}

static void compress_from(GString *out, size_t start) {
    uLong size = out->len - start, packed_size = compressBound(size);
    g_autofree Bytef *packed = g_malloc(packed_size);
    if (compress2(packed, &packed_size, (Bytef *)out->str + start, size, Z_BEST_COMPRESSION))
        g_error("out of memory"); // The only failure that a buffer of this size leaves.
    g_string_truncate(out, start);
    put_uleb(out, size);
    put_uleb(out, packed_size);
    put_bytes(out, packed, packed_size);
}

// The offsets follow the profiles in the file, but Clang must read them first.
static const struct section {
    enum extbinary_section type;
    unsigned table_row;
    section_fn *put;
} sections[] = {
    {SECTION_SUMMARY, 0, put_summary},   {SECTION_NAMES, 1, put_names},
    {SECTION_CONTEXTS, 2, put_contexts}, {SECTION_PROFILES, 4, put_profiles},
    {SECTION_SYMBOLS, 5, put_symbols},   {SECTION_OFFSETS, 3, put_offsets},
    {SECTION_METADATA, 6, put_metadata},
};

static bool has_vtables(const struct sample_node *node) {
    for (uint32_t i = 0; i < node->child_count; i++)
        if (has_vtables(node->children[i]))
            return true;
    return node->vtable_count;
}

static int compare_contexts(const void *left, const void *right) {
    const context_frame_array *a = (*(struct top_level *const *)left)->frames;
    const context_frame_array *b = (*(struct top_level *const *)right)->frames;
    int order = 0;
    for (guint i = 0; !order && i < MIN(a->count, b->count); i++)
        order = strcmp(a->items[i].name, b->items[i].name)
                    ?: COMPARE(a->items[i].place, b->items[i].place);
    return order ?: COMPARE(a->count, b->count);
}

static void free_frames(void *context) {
    context_frame_array_free(((struct top_level *)context)->frames);
}

static void number_contexts(struct writer *writer, GStringChunk *strings) {
    for (uint32_t i = 0; i < writer->profile->top.child_count; i++) {
        struct top_level *context = &writer->functions[i];
        context->frames = context_name_parse(context->node->name, strings);
        g_assert(context->frames);
        for (guint k = 0; k < context->frames->count; k++)
            name_table_add(writer->names, context->frames->items[k].name);
        name_table_add_tree(writer->names, context->node);
        g_ptr_array_add(writer->contexts, context);
    }
    name_table_sort(writer->names);
    g_ptr_array_sort(writer->contexts, compare_contexts);
    for (guint i = 0; i < writer->contexts->len; i++)
        ((struct top_level *)writer->contexts->pdata[i])->index = i;
}

static void number_functions(struct writer *writer) {
    name_table_add_tree(writer->names, &writer->profile->top);
    name_table_sort(writer->names);
    for (uint32_t i = 0; i < writer->profile->top.child_count; i++) {
        struct top_level *function = &writer->functions[i];
        function->index = name_table_index(writer->names, function->node->name);
    }
}

void extbinary_write(const sample_profile *profile, GString *out) {
    g_autoptr(GStringChunk) strings = g_string_chunk_new(1 << 12);
    g_autoptr(name_table) names = name_table_new();
    g_autoptr(GPtrArray) hottest = sample_profile_hottest(profile);
    g_autofree struct top_level *functions = g_new0(struct top_level, hottest->len);
    g_autoptr(GPtrArray) contexts = g_ptr_array_new_with_free_func(free_frames);
    for (guint i = 0; i < hottest->len; i++)
        functions[i].node = hottest->pdata[i];
    struct writer writer = {
        .profile = profile,
        .names = names,
        .functions = functions,
        .contexts = contexts,
        .has_vtables = has_vtables(&profile->top),
    };
    if (profile->encoding.contexts)
        number_contexts(&writer, strings);
    else
        number_functions(&writer);

    put_uleb(out, EXTBINARY_MAGIC);
    put_uleb(out, EXTBINARY_VERSION);
    put_le64(out, G_N_ELEMENTS(sections));
    size_t table = out->len, row_size = 4 * sizeof(uint64_t);
    g_string_set_size(out, table + G_N_ELEMENTS(sections) * row_size);
    for (size_t i = 0; i < G_N_ELEMENTS(sections); i++) {
        size_t start = out->len;
        uint64_t flags = sections[i].put(&writer, out);
        if (profile->encoding.compressed) {
            flags |= SECTION_COMPRESSED;
            if (out->len > start)
                compress_from(out, start);
        }
        const uint64_t row[] = {sections[i].type, flags, start, out->len - start};
        for (size_t word = 0; word < G_N_ELEMENTS(row); word++)
            patch_le(out, table + sections[i].table_row * row_size + word * 8, row[word], 8);
    }
}
