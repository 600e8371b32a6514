// Writes the same bytes as llvm-profdata does for the same profile.
#include "writer/sample/extbinary.h"

#include "core/bytes.h"
#include "core/scan.h"
#include "writer/sample/formats.h"
#include "writer/sample/name_table.h"

#include <zlib.h>

struct writer {
    const sample_profile *profile;
    name_table *names;
    GString *offsets; // Filled as the profiles are written.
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
    put_uleb(out, profile->top.child_count);
    put_uleb(out, SUMMARY_CUTOFFS);
    for (size_t i = 0; i < SUMMARY_CUTOFFS; i++) {
        put_uleb(out, summary.records.cutoffs[i].cutoff);
        put_uleb(out, summary.records.cutoffs[i].min_count);
        put_uleb(out, summary.records.cutoffs[i].count);
    }
    return (profile->encoding.partial ? SUMMARY_PARTIAL : 0) |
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

static uint64_t put_contexts(struct writer *writer, GString *out) {
    put_uleb(out, 0);
    return 0;
}

static void put_place(GString *out, uint64_t place) {
    put_uleb(out, place_line(place));
    put_uleb(out, place_discriminator(place));
}

static void put_calls(const name_table *names, GString *out, const struct sample_call *calls,
                      uint32_t count) {
    g_autofree struct sample_call *hottest = sample_calls_hottest(calls, count);
    for (uint32_t i = 0; i < count; i++) {
        put_uleb(out, name_table_index(names, hottest[i].target));
        put_uleb(out, hottest[i].count);
    }
}

static void put_node(const name_table *names, GString *out, const struct sample_node *node) {
    put_uleb(out, name_table_index(names, node->name));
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
        put_node(names, out, node->children[i]);
    }
}

static uint64_t put_profiles(struct writer *writer, GString *out) {
    g_autoptr(GPtrArray) functions = sample_profile_hottest(writer->profile);
    size_t start = out->len;
    put_uleb(writer->offsets, functions->len);
    for (guint i = 0; i < functions->len; i++) {
        const struct sample_node *function = functions->pdata[i];
        put_uleb(writer->offsets, name_table_index(writer->names, function->name));
        put_uleb(writer->offsets, out->len - start);
        put_uleb(out, function->head);
        put_node(writer->names, out, function);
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

static uint64_t put_offsets(struct writer *writer, GString *out) {
    put_bytes(out, writer->offsets->str, writer->offsets->len);
    return 0;
}

static uint64_t put_metadata(struct writer *writer, GString *out) {
    return 0;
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

void extbinary_write(const sample_profile *profile, GString *out) {
    g_autoptr(name_table) names = name_table_new();
    name_table_add_tree(names, &profile->top);
    name_table_sort(names);
    g_autoptr(GString) offsets = g_string_new(NULL);
    struct writer writer = {profile, names, offsets};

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
