#include "core/recording_file.h"

#include "core/bytes.h"
#include "core/output.h"

#include <xxhash.h>

#define MAGIC "FDOTAPRC"

enum { MAGIC_SIZE = 8, VERSION = 1, CHECKSUM_SIZE = 8 };
enum { MAX_ROWS = 1 << 26, MAX_BINARIES = 1 << 20, MAX_COUNTERS = 1 << 16, MAX_SEGMENTS = 1 << 16 };

// A binary's section is followed by those of its tables.
enum tag { TAG_RUN = 1, TAG_BINARY, TAG_BRANCHES, TAG_IPS, TAG_ACCESSES, TAG_HEAP };

static const struct table_layout {
    enum tag tag;
    size_t field, key_words, value_words;
} tables[] = {
    {TAG_BRANCHES, offsetof(struct recorded_binary, branches), 3, 3},
    {TAG_IPS, offsetof(struct recorded_binary, ips), 1, 2},
    {TAG_ACCESSES, offsetof(struct recorded_binary, accesses), 3, 3},
};

static struct count_table *table_of(const struct recorded_binary *binary,
                                    const struct table_layout *layout) {
    return (struct count_table *)((char *)binary + layout->field);
}

bool recording_file_recognizes(const uint8_t *head, size_t size) {
    return size >= MAGIC_SIZE && memcmp(head, MAGIC, MAGIC_SIZE) == 0;
}

static size_t begin_section(GString *out, enum tag tag) {
    put_le32(out, tag);
    put_le64(out, 0);
    return out->len;
}

static void end_section(GString *out, size_t start) {
    patch_le(out, start - 8, out->len - start, 8);
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const struct named_count *)a)->name, ((const struct named_count *)b)->name);
}

static void put_run(GString *out, const fdotap_recording *recording) {
    size_t start = begin_section(out, TAG_RUN);
    g_autoptr(GArray) counters = recording_counters_under(recording, "");
    g_array_sort(counters, compare_names);
    put_uleb(out, recording->modes);
    put_uleb(out, counters->len);
    for (size_t i = 0; i < counters->len; i++) {
        put_string(out, g_array_index(counters, struct named_count, i).name);
        put_uleb(out, g_array_index(counters, struct named_count, i).count);
    }
    end_section(out, start);
}

// A row's first key word follows the previous row's; each other word follows the word before it.
static void put_table(GString *out, const struct count_table *table,
                      const struct table_layout *layout) {
    if (!table->size)
        return;
    size_t start = begin_section(out, layout->tag);
    g_autoptr(GArray) rows = count_table_sorted(table);
    put_uleb(out, rows->len);
    uint64_t previous = 0;
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        put_uleb(out, row->key[0] - previous);
        previous = row->key[0];
        for (size_t word = 1; word < layout->key_words; word++) {
            uint64_t step = row->key[word] - row->key[word - 1];
            put_uleb(out, step << 1 ^ -(step >> 63));
        }
        for (size_t word = 0; word < layout->value_words; word++)
            put_uleb(out, row->value[word]);
    }
    end_section(out, start);
}

static void put_binary(GString *out, const struct recorded_binary *binary) {
    size_t start = begin_section(out, TAG_BINARY);
    put_le(out, binary->id.kind, 1);
    put_le(out, binary->id.size, 1);
    put_bytes(out, binary->id.bytes, binary->id.size);
    put_string(out, binary->path);
    put_uleb(out, binary->is_executable);
    put_uleb(out, binary->samples);
    put_uleb(out, binary->segments->len);
    for (size_t i = 0; i < binary->segments->len; i++) {
        const struct segment *segment = &g_array_index(binary->segments, struct segment, i);
        put_uleb(out, segment->offset);
        put_uleb(out, segment->address);
        put_uleb(out, segment->file_size);
        put_uleb(out, segment->memory_size);
        put_uleb(out, segment->flags);
    }
    end_section(out, start);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        put_table(out, table_of(binary, &tables[i]), &tables[i]);
    if (heap_contexts_size(&binary->heap)) {
        start = begin_section(out, TAG_HEAP);
        heap_contexts_encode(&binary->heap, out);
        end_section(out, start);
    }
}

GString *recording_encode(const fdotap_recording *recording) {
    GString *out = g_string_new(MAGIC);
    put_le32(out, VERSION);
    put_run(out, recording);
    g_autoptr(GPtrArray) binaries = recording_binaries_by_samples(recording);
    for (size_t i = 0; i < binaries->len; i++)
        put_binary(out, binaries->pdata[i]);
    put_le64(out, XXH3_64bits(out->str, out->len));
    return out;
}

fdotap_error *fdotap_recording_save(const fdotap_recording *recording, const char *path) {
    g_autoptr(GString) bytes = recording_encode(recording);
    return output_write_file(path, OUTPUT_PRIVATE, bytes->str, bytes->len);
}

static fdotap_error *too_many(const char *what, unsigned limit) {
    return error_with_hint(
        error_new(FDOTAP_ERR_TOO_LARGE, "more %s than the limit of %u", what, limit),
        "record or merge fewer programs at once");
}

static fdotap_error *read_run(struct cursor *c, fdotap_recording *recording) {
    recording->modes |= (uint32_t)cursor_uleb(c);
    for (uint64_t left = cursor_uleb(c); left && !c->failed; left--) {
        const char *name = cursor_string(c);
        uint64_t value = cursor_uleb(c);
        if (!c->failed)
            recording_count(recording, name, value);
        if (g_tree_nnodes(recording->counters) > MAX_COUNTERS)
            return too_many("counters", MAX_COUNTERS);
    }
    return NULL;
}

static fdotap_error *read_binary(struct cursor *c, fdotap_recording *recording,
                                 struct recorded_binary **ret) {
    uint8_t kind = cursor_u8(c), size = cursor_u8(c);
    const void *bytes = cursor_bytes(c, size);
    const char *path = cursor_string(c);
    uint64_t flags = cursor_uleb(c), samples = cursor_uleb(c), count = cursor_uleb(c);
    c->failed |= size > BINARY_ID_MAX_SIZE || count > MAX_SEGMENTS;
    if (!cursor_expect(c, count, 5))
        return NULL;
    if (g_tree_nnodes(recording->binaries) >= MAX_BINARIES)
        return too_many("binaries", MAX_BINARIES);
    struct binary_id id = binary_id_make(kind, bytes, size);
    struct recorded_binary *binary = *ret = recording_binary(recording, &id, path);
    binary->is_executable = flags & 1;
    binary->samples = samples;
    g_array_set_size(binary->segments, count);
    for (size_t i = 0; i < count; i++) {
        struct segment *segment = &g_array_index(binary->segments, struct segment, i);
        segment->offset = cursor_uleb(c);
        segment->address = cursor_uleb(c);
        segment->file_size = cursor_uleb(c);
        segment->memory_size = cursor_uleb(c);
        segment->flags = cursor_uleb(c);
    }
    return NULL;
}

static fdotap_error *read_table(struct cursor *c, struct count_table *table,
                                const struct table_layout *layout) {
    uint64_t count = cursor_uleb(c), previous = 0;
    if (!cursor_expect(c, count, layout->key_words + layout->value_words))
        return NULL;
    if (count + table->size > MAX_ROWS)
        return too_many("rows in one table", MAX_ROWS);
    count_table_reserve(table, count);
    while (count && !c->failed) {
        struct count_row rows[32] = {0};
        size_t batch = MIN(count, G_N_ELEMENTS(rows));
        for (struct count_row *row = rows; row < rows + batch; row++) {
            row->key[0] = previous += cursor_uleb(c);
            for (size_t word = 1; word < layout->key_words; word++) {
                uint64_t step = cursor_uleb(c);
                row->key[word] = row->key[word - 1] + (step >> 1 ^ -(step & 1));
            }
            for (size_t word = 0; word < layout->value_words; word++)
                row->value[word] = cursor_uleb(c);
            // In every table, the second value counts some of what the first one counts.
            c->failed |= !row->value[0] || row->value[1] > row->value[0] ||
                         (layout->tag == TAG_ACCESSES && row->key[ACCESS_REGION] > REGION_STACK);
        }
        count_table_add(table, rows, batch);
        count -= batch;
    }
    return NULL;
}

// Unknown tags, and bytes after the fields that we know, come from a later release and are skipped.
static fdotap_error *read_section(uint32_t tag, struct cursor *c, fdotap_recording *recording,
                                  struct recorded_binary **binary) {
    if (tag == TAG_RUN)
        return read_run(c, recording);
    if (tag == TAG_BINARY)
        return read_binary(c, recording, binary);
    if (tag < TAG_BRANCHES || tag > TAG_HEAP)
        return NULL;
    c->failed |= !*binary;
    if (c->failed)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        if (tables[i].tag == tag)
            return read_table(c, table_of(*binary, &tables[i]), &tables[i]);
    heap_contexts_decode(&(*binary)->heap, c);
    return NULL;
}

static fdotap_error *check_frame(const uint8_t *data, size_t size) {
    if (!recording_file_recognizes(data, size))
        return error_new(FDOTAP_ERR_BAD_MAGIC, "not a recording");
    struct cursor c = cursor_over(data, size);
    cursor_seek(&c, MAGIC_SIZE);
    uint32_t version = cursor_le32(&c);
    if (!c.failed && version != VERSION)
        return error_with_hint(error_new(FDOTAP_ERR_VERSION,
                                         "the recording has format version %u, and this fdotap "
                                         "reads version %d",
                                         version, VERSION),
                               "use the release of fdotap that wrote it, or a later one");
    while (cursor_left(&c) > CHECKSUM_SIZE) {
        cursor_le32(&c);
        cursor_bytes(&c, cursor_le64(&c));
    }
    uint64_t checksum = cursor_le64(&c);
    if (!c.failed && checksum == XXH3_64bits(data, size - CHECKSUM_SIZE))
        return NULL;
    return error_with_hint(
        c.failed ? error_new(FDOTAP_ERR_TRUNCATED, "the recording is truncated")
                 : error_new(FDOTAP_ERR_MALFORMED, "the recording is corrupt: wrong checksum"),
        "copy the file again, or record again");
}

fdotap_error *recording_decode(const void *data, size_t size, fdotap_recording **ret) {
    TRY(check_frame(data, size));
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    struct recorded_binary *binary = NULL;
    struct cursor c = cursor_over(data, size - CHECKSUM_SIZE);
    for (cursor_seek(&c, MAGIC_SIZE + 4); cursor_left(&c);) {
        size_t start = c.pos;
        uint32_t tag = cursor_le32(&c);
        struct cursor body = cursor_slice(&c, cursor_le64(&c));
        TRY(read_section(tag, &body, recording, &binary));
        if (body.failed)
            return error_with_hint(error_new(FDOTAP_ERR_MALFORMED,
                                             "the recording is corrupt: bad section at byte %zu",
                                             start),
                                   "record again");
    }
    *ret = g_steal_pointer(&recording);
    return NULL;
}
