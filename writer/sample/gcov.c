// GCC's AutoFDO file. Words have 32 bits and counts 64, little-endian and unaligned. Brackets mark
// what version 3 adds.
//
//     header      magic, version, 0
//     [summary]   tag, total, max count, max head, records, functions,
//                 n, n x (cutoff, min, records)
//     names       tag, length, [n, n x file], n, n x (name, [file])
//     functions   tag, length, n, n x (head, [timestamp], node)
//     modules     tag, length, 0
//     working set tag, length, 128 x (records, min count)
//
//     node        name, r, c, r x record, c x (place, node)
//     record      place, n, count, n x (histogram type, name in 64 bits, count)
//     place       line << 16 | discriminator
//
// A string is its length and its bytes with a NUL: in bytes from version 2 on, else in padded
// words.
#include "writer/sample/formats.h"

#include "core/bytes.h"
#include "core/cursor.h"
#include "writer/sample/name_table.h"

#define GCOV_MAGIC 0x67636461
#define TAG_SUMMARY 0xa8000000
#define TAG_NAMES 0xaa000000
#define TAG_FUNCTIONS 0xac000000
#define TAG_MODULES 0xae000000
#define TAG_WORKING_SET 0xaf000000
#define NO_FILE UINT32_MAX

enum { HISTOGRAM_INDIRECT_CALL = 7, WORKING_SET_WORDS = 128 * 3 };

static bool pads_strings(uint32_t version) {
    return version == 1 || version == GCOV_VERSION_LLVM;
}

// GCC's counts are signed.
static void put_count(GString *out, uint64_t count) {
    put_le64(out, MIN(count, (uint64_t)INT64_MAX));
}

static void put_place(GString *out, uint64_t place) {
    put_le32(out, place_line(place) << 16 | place_discriminator(place));
}

static void put_gcov_string(GString *out, uint32_t version, const char *text) {
    size_t size = strlen(text) + 1;
    put_le32(out, pads_strings(version) ? (size + 3) / 4 : size);
    put_string(out, text);
    if (pads_strings(version))
        put_padding(out, 4);
}

// Returns where the section's contents start, for end_section.
static size_t begin_section(GString *out, uint32_t tag) {
    put_le32(out, tag);
    put_le32(out, 0);
    return out->len;
}

static void end_section(GString *out, size_t start) {
    patch_le(out, start - 4, (out->len - start + 3) / 4, 4);
}

static void put_summary(GString *out, const sample_profile *profile) {
    struct sample_summary summary = sample_profile_summarize(profile);
    put_le32(out, TAG_SUMMARY);
    put_count(out, summary.records.total);
    put_count(out, summary.records.max_count);
    put_count(out, summary.max_head);
    put_count(out, summary.records.count);
    put_count(out, profile->top.child_count);
    put_count(out, SUMMARY_CUTOFFS);
    for (size_t i = 0; i < SUMMARY_CUTOFFS; i++) {
        put_le32(out, summary.records.cutoffs[i].cutoff);
        put_count(out, summary.records.cutoffs[i].min_count);
        put_count(out, summary.records.cutoffs[i].count);
    }
}

// The file belongs to the name, so a name whose nodes disagree gets none.
static void collect_files(const struct sample_node *node, GHashTable *file_of_name) {
    for (uint32_t i = 0; i < node->child_count; i++) {
        const struct sample_node *child = node->children[i];
        void *known;
        if (!g_hash_table_lookup_extended(file_of_name, child->name, NULL, &known))
            g_hash_table_insert(file_of_name, (void *)child->name, (void *)child->file);
        else if (g_strcmp0(known, child->file) != 0)
            g_hash_table_insert(file_of_name, (void *)child->name, NULL);
        collect_files(child, file_of_name);
    }
}

static void put_strings(GString *out, uint32_t version, const GPtrArray *strings) {
    put_le32(out, strings->len);
    for (guint i = 0; i < strings->len; i++)
        put_gcov_string(out, version, strings->pdata[i]);
}

static void put_names_with_files(GString *out, const sample_profile *profile,
                                 const GPtrArray *names) {
    g_autoptr(GHashTable) file_of_name = g_hash_table_new(g_str_hash, g_str_equal);
    collect_files(&profile->top, file_of_name);
    g_autoptr(name_table) files = name_table_new();
    for (guint i = 0; i < names->len; i++) {
        const char *file = g_hash_table_lookup(file_of_name, names->pdata[i]);
        if (file)
            name_table_add(files, file);
    }
    name_table_sort(files);
    put_strings(out, 3, files->names);
    put_le32(out, names->len);
    for (guint i = 0; i < names->len; i++) {
        const char *file = g_hash_table_lookup(file_of_name, names->pdata[i]);
        put_gcov_string(out, 3, names->pdata[i]);
        put_le32(out, file ? name_table_index(files, file) : NO_FILE);
    }
}

static void put_node(GString *out, const name_table *names, const struct sample_node *node) {
    put_le32(out, name_table_index(names, node->name));
    put_le32(out, node->record_count);
    put_le32(out, node->child_count);
    for (uint32_t i = 0, call = 0; i < node->record_count; i++) {
        uint32_t calls = sample_node_calls_at(node, call, node->records[i].place);
        put_place(out, node->records[i].place);
        put_le32(out, calls);
        put_count(out, node->records[i].count);
        for (; calls; calls--, call++) {
            put_le32(out, HISTOGRAM_INDIRECT_CALL);
            put_le64(out, name_table_index(names, node->calls[call].target));
            put_count(out, node->calls[call].count);
        }
    }
    for (uint32_t i = 0; i < node->child_count; i++) {
        put_place(out, node->children[i]->place);
        put_node(out, names, node->children[i]);
    }
}

void gcov_write(const sample_profile *profile, GString *out) {
    uint32_t version = profile->encoding.gcov_version;
    g_autoptr(name_table) names = name_table_new();
    name_table_add(names, ""); // GCC fails on a real name at index 0.
    name_table_add_tree(names, &profile->top);
    name_table_sort(names);

    put_le32(out, GCOV_MAGIC);
    put_le32(out, version);
    put_le32(out, 0);
    if (version == 3)
        put_summary(out, profile);

    size_t start = begin_section(out, TAG_NAMES);
    if (version == 3)
        put_names_with_files(out, profile, names->names);
    else
        put_strings(out, version, names->names);
    end_section(out, start);

    start = begin_section(out, TAG_FUNCTIONS);
    put_le32(out, profile->top.child_count);
    for (uint32_t i = 0; i < profile->top.child_count; i++) {
        const struct sample_node *function = profile->top.children[i];
        put_count(out, function->head);
        if (version == 3)
            put_count(out, function->timestamp);
        put_node(out, names, function);
    }
    end_section(out, start);

    begin_section(out, TAG_MODULES);
    put_le32(out, 0);
    start = begin_section(out, TAG_WORKING_SET); // No compiler reads it.
    for (int i = 0; i < WORKING_SET_WORDS; i++)
        put_le32(out, 0);
    end_section(out, start);
}

struct reader {
    struct cursor c;
    sample_profile *profile;
    GPtrArray *names, *file_of_name;
};

// Instrumented runs leave .gcda files with the same magic, but with GCC's release as the version.
bool gcov_recognizes(const uint8_t *head, size_t size) {
    struct cursor c = cursor_over(head, size);
    return cursor_le32(&c) == GCOV_MAGIC;
}

static uint32_t read_count(struct cursor *c, size_t item_size) {
    uint32_t count = cursor_le32(c);
    return cursor_expect(c, count, item_size) ? count : 0;
}

static void expect_tag(struct cursor *c, uint32_t tag) {
    uint32_t found = cursor_le32(c);
    c->failed |= found != tag;
}

static void *read_string(struct reader *reader) {
    uint64_t size = cursor_le32(&reader->c);
    size *= pads_strings(reader->profile->encoding.gcov_version) ? 4 : 1;
    const char *text = cursor_bytes(&reader->c, size);
    return (void *)sample_profile_string(reader->profile, text ?: "",
                                         text ? strnlen(text, size) : 0);
}

static fdotap_error *read_names(struct reader *reader) {
    struct cursor *c = &reader->c;
    bool has_files = reader->profile->encoding.gcov_version == 3;
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    expect_tag(c, TAG_NAMES);
    cursor_le32(c); // Writers disagree about lengths, and compilers ignore them.
    for (uint32_t left = has_files ? read_count(c, 4) : 0; left && !c->failed; left--)
        g_ptr_array_add(files, read_string(reader));
    for (uint32_t left = read_count(c, 4); left && !c->failed; left--) {
        g_ptr_array_add(reader->names, read_string(reader));
        uint32_t file = has_files ? cursor_le32(c) : NO_FILE;
        c->failed |= file != NO_FILE && file >= files->len;
        g_ptr_array_add(reader->file_of_name, file < files->len ? files->pdata[file] : NULL);
    }
    return c->failed ? sample_error_truncated("table of names", c, "file") : NULL;
}

static const char *name_at(struct reader *reader, uint64_t index) {
    reader->c.failed |= index >= reader->names->len;
    return reader->c.failed ? "" : reader->names->pdata[index];
}

static uint64_t read_place(struct cursor *c) {
    uint32_t word = cursor_le32(c);
    return sample_place(word >> 16, word & 0xffff);
}

static fdotap_error *read_node(struct reader *reader, struct sample_node *node, unsigned depth) {
    struct cursor *c = &reader->c;
    if (depth > SAMPLE_MAX_DEPTH)
        return sample_error_too_deep();
    uint32_t name = cursor_le32(c), records = read_count(c, 16), children = read_count(c, 16);
    node->name = name_at(reader, name);
    node->file = c->failed ? NULL : reader->file_of_name->pdata[name];
    for (; records && !c->failed; records--) {
        uint64_t place = read_place(c);
        uint32_t calls = read_count(c, 20);
        sample_node_add_record(node, place, cursor_le64(c));
        for (; calls && !c->failed; calls--) {
            cursor_le32(c); // The histogram type.
            const char *target = name_at(reader, cursor_le64(c));
            sample_node_add_call(node, place, target, cursor_le64(c));
        }
    }
    for (; children && !c->failed; children--)
        TRY(read_node(reader, sample_node_add_child(node, read_place(c), ""), depth + 1));
    return NULL;
}

static fdotap_error *read_functions(struct reader *reader) {
    struct cursor *c = &reader->c;
    expect_tag(c, TAG_FUNCTIONS);
    cursor_le32(c);
    for (uint32_t left = read_count(c, 20); left && !c->failed; left--) {
        struct sample_node *function = sample_node_add_child(&reader->profile->top, 0, "");
        function->head = cursor_le64(c);
        if (reader->profile->encoding.gcov_version == 3)
            function->timestamp = cursor_le64(c);
        TRY(read_node(reader, function, 0));
    }
    return c->failed ? sample_error_truncated("functions", c, "file") : NULL;
}

// Nothing in these two sections is used, but a file that ends inside them was cut short.
static fdotap_error *read_trailer(struct cursor *c) {
    expect_tag(c, TAG_MODULES);
    cursor_le32(c);
    if (cursor_le32(c) == 0 && cursor_left(c)) {
        expect_tag(c, TAG_WORKING_SET);
        cursor_array(c, 1 + WORKING_SET_WORDS, 4);
    }
    return c->failed ? sample_error_truncated("last sections", c, "file") : NULL;
}

fdotap_error *gcov_read(const void *data, size_t size, sample_profile **ret) {
    struct cursor c = cursor_over(data, size);
    if (cursor_le32(&c) != GCOV_MAGIC)
        return error_new(FDOTAP_ERR_BAD_MAGIC, "not an AutoFDO profile");
    uint32_t version = cursor_le32(&c);
    cursor_le32(&c);
    if (version == 3) {
        expect_tag(&c, TAG_SUMMARY);
        cursor_array(&c, 5, 8);
        cursor_array(&c, cursor_le64(&c), 20);
    }
    if (c.failed)
        return sample_error_truncated("header", &c, "file");
    if ((version < 1 || version > 3) && version != GCOV_VERSION_LLVM)
        return error_with_hint(
            error_new(FDOTAP_ERR_VERSION, "version %#x is no known version of AutoFDO", version),
            "if this is a .gcda file from -fprofile-generate, use gcov-dump or gcov-tool");

    g_autoptr(sample_profile) profile = sample_profile_new(
        (struct sample_encoding){.format = SAMPLE_GCOV, .gcov_version = version});
    g_autoptr(GPtrArray) names = g_ptr_array_new();
    g_autoptr(GPtrArray) file_of_name = g_ptr_array_new();
    struct reader reader = {c, profile, names, file_of_name};
    TRY(read_names(&reader));
    TRY(read_functions(&reader));
    TRY(read_trailer(&reader.c));
    sample_node_normalize(&profile->top, RECORDS_ADD);
    sample_node_sum_totals(&profile->top);
    *ret = g_steal_pointer(&profile);
    return NULL;
}
