#include "core/recording_file.h"

#include "core/bytes.h"
#include "core/labelled.h"
#include "core/output.h"

#include <xxhash.h>

#define MAGIC "FDOTAPRC"

enum { MAGIC_SIZE = 8, HEADER_SIZE = 12, OLDEST_VERSION = 1, VERSION = 2, CHECKSUM_SIZE = 8 };
enum { MAX_ROWS = 1 << 26, MAX_BINARIES = 1 << 20, MAX_COUNTERS = 1 << 16, MAX_SEGMENTS = 1 << 16 };
enum { MAX_PARTS = 1 << 20 };

// A binary's section is followed by those of its tables.
enum tag {
    TAG_RUN = 1,
    TAG_BINARY,
    TAG_BRANCHES,
    TAG_IPS,
    TAG_ACCESSES,
    TAG_HEAP,
    TAG_CONTEXTS,
    TAG_STACKS,
    TAG_LABELS, // The sections after it, up to the next of its kind, are those of a labelled part.
};

enum {
    FLAG_EXECUTABLE = 1 << 0,
    FLAG_COMMAND = 1 << 1,
    FLAG_NEWER = 1 << 2,
    FLAG_REPLACED = 1 << 3
};

#define FIELD(name) offsetof(struct recorded_binary, name)

static const struct table_layout {
    enum tag tag;
    const char *row_name;
    size_t field, weight_field, key_words, value_words;
} tables[] = {
    {TAG_BRANCHES, "a row of branches", FIELD(branches), FIELD(branch_weight), 3, 3},
    {TAG_IPS, "a row of samples", FIELD(ips), FIELD(sample_weight), 1, 2},
    {TAG_ACCESSES, "a row of accesses", FIELD(accesses), FIELD(access_weight), 3, 3},
};

static struct table_weight *weight_of(const struct recorded_binary *binary,
                                      const struct table_layout *layout) {
    return (struct table_weight *)((char *)binary + layout->weight_field);
}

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
        for (size_t word = 1; word < layout->key_words; word++)
            put_difference(out, row->key[word], row->key[word - 1]);
        for (size_t word = 0; word < layout->value_words; word++)
            put_uleb(out, row->value[word]);
    }
    end_section(out, start);
}

static void put_stacks(GString *out, enum tag tag, const struct stack_table *table,
                       size_t key_words) {
    if (!table->rows.size)
        return;
    size_t start = begin_section(out, tag);
    stack_table_encode(table, key_words, out);
    end_section(out, start);
}

static void put_wide(GString *out, uint128 value) {
    put_uleb(out, (uint64_t)value);
    put_uleb(out, (uint64_t)(value >> 64));
}

static void put_weights(GString *out, const struct recorded_binary *binary) {
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        const struct table_weight *weight = weight_of(binary, &tables[i]);
        put_uleb(out, weight->unit);
        put_wide(out, weight->counts);
        put_wide(out, weight->cycles);
    }
    put_wide(out, binary->sample_squares);
    put_uleb(out, binary->timer_samples);
}

static void put_binary(GString *out, const struct recorded_binary *binary) {
    size_t start = begin_section(out, TAG_BINARY);
    put_le(out, binary->id.kind, 1);
    put_le(out, binary->id.size, 1);
    put_bytes(out, binary->id.bytes, binary->id.size);
    put_string(out, binary->path);
    put_uleb(out, binary->is_executable * FLAG_EXECUTABLE | binary->is_command * FLAG_COMMAND |
                      binary->is_newer * FLAG_NEWER | binary->was_replaced * FLAG_REPLACED);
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
    put_weights(out, binary);
    end_section(out, start);
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        put_table(out, table_of(binary, &tables[i]), &tables[i]);
    if (heap_contexts_size(&binary->heap)) {
        start = begin_section(out, TAG_HEAP);
        heap_contexts_encode(&binary->heap, out);
        end_section(out, start);
    }
    put_stacks(out, TAG_CONTEXTS, &binary->contexts, COUNT_KEY_WORDS);
    put_stacks(out, TAG_STACKS, &binary->stacks, 1);
}

static void put_part(GString *out, const fdotap_recording *recording) {
    if (*recording->labels) {
        size_t start = begin_section(out, TAG_LABELS);
        put_string(out, recording->labels);
        end_section(out, start);
    }
    put_run(out, recording);
    g_autoptr(GPtrArray) binaries = recording_stored_binaries(recording);
    for (size_t i = 0; i < binaries->len; i++)
        put_binary(out, binaries->pdata[i]);
}

GString *recording_encode(const fdotap_recording *recording) {
    GString *out = g_string_new(MAGIC);
    put_le32(out, VERSION);
    g_autoptr(GPtrArray) parts = recording_parts(recording);
    for (size_t i = 0; i < parts->len; i++)
        put_part(out, parts->pdata[i]);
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

struct reader {
    uint32_t version;
    fdotap_recording *whole;
    fdotap_recording *recording;    // The part that sections belong to.
    struct recorded_binary *binary; // The one that tables belong to.
    struct cursor body;             // Of the current section.
    // The field being read, and where in the body it starts. Damage leaves both as they are.
    const char *field;
    size_t field_start;
};

static struct cursor *field(struct reader *r, const char *name) {
    if (!r->body.failed) {
        r->field = name;
        r->field_start = r->body.pos;
    }
    return &r->body;
}

// Blames the field that was read last, unless `holds`.
static void require(struct reader *r, bool holds) {
    r->body.failed |= !holds;
}

static fdotap_error *read_run(struct reader *r) {
    r->recording->modes |= (uint32_t)cursor_uleb(field(r, "the modes"));
    uint64_t count = cursor_uleb(field(r, "the number of counters"));
    cursor_expect(&r->body, count, 2);
    for (; count && !r->body.failed; count--) {
        const char *name = cursor_string(field(r, "a counter's name"));
        uint64_t value = cursor_uleb(field(r, "a counter's value"));
        if (!r->body.failed)
            recording_count(r->recording, name, value);
        if (g_tree_nnodes(r->recording->counters) > MAX_COUNTERS)
            return too_many("counters", MAX_COUNTERS);
    }
    return NULL;
}

static void read_segments(struct reader *r, GArray *segments) {
    uint64_t count = cursor_uleb(field(r, "the number of segments"));
    require(r, count <= MAX_SEGMENTS);
    if (!cursor_expect(&r->body, count, 5))
        return;
    g_array_set_size(segments, count);
    for (size_t i = 0; i < count; i++) {
        struct cursor *c = field(r, "a segment");
        struct segment *segment = &g_array_index(segments, struct segment, i);
        segment->offset = cursor_uleb(c);
        segment->address = cursor_uleb(c);
        segment->file_size = cursor_uleb(c);
        segment->memory_size = cursor_uleb(c);
        segment->flags = cursor_uleb(c);
    }
}

static uint128 read_wide(struct cursor *c) {
    uint128 low = cursor_uleb(c);
    uint128 high = cursor_uleb(c);
    return high << 64 | low;
}

static void read_weights(struct reader *r, struct recorded_binary *binary) {
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++) {
        struct cursor *c = field(r, "a table's weight");
        struct table_weight *weight = weight_of(binary, &tables[i]);
        weight->unit = cursor_uleb(c);
        weight->counts = read_wide(c);
        weight->cycles = read_wide(c);
        require(r, weight->counts <= weight->cycles && !weight->counts == !weight->cycles);
    }
    binary->sample_squares = read_wide(field(r, "the sum of squared weights"));
    binary->timer_samples = cursor_uleb(field(r, "the number of timer samples"));
}

static fdotap_error *read_binary(struct reader *r) {
    uint8_t kind = cursor_u8(field(r, "the kind of a binary's id"));
    uint8_t size = cursor_u8(field(r, "the size of a binary's id"));
    require(r, size <= BINARY_ID_MAX_SIZE);
    const void *bytes = cursor_bytes(field(r, "a binary's id"), size);
    const char *path = cursor_string(field(r, "a binary's path"));
    if (r->body.failed)
        return NULL;
    if (g_tree_nnodes(r->recording->binaries) >= MAX_BINARIES)
        return too_many("binaries", MAX_BINARIES);
    struct binary_id id = binary_id_make(kind, bytes, size);
    struct recorded_binary *binary = recording_binary(r->recording, &id, path);
    r->binary = binary;
    field(r, "a binary that has come before");
    require(r, r->version < 2 || !recorded_binary_has_counts(binary));
    if (r->body.failed)
        return NULL;
    uint64_t flags = cursor_uleb(field(r, "a binary's flags"));
    binary->is_executable = flags & FLAG_EXECUTABLE;
    binary->is_command = flags & FLAG_COMMAND;
    binary->is_newer = flags & FLAG_NEWER;
    binary->was_replaced = flags & FLAG_REPLACED;
    binary->samples = cursor_uleb(field(r, "a binary's samples"));
    read_segments(r, binary->segments);
    if (r->version >= 2)
        read_weights(r, binary);
    return NULL;
}

static void read_row(struct reader *r, const struct table_layout *layout, uint64_t previous,
                     struct count_row *row) {
    struct cursor *c = field(r, layout->row_name);
    row->key[0] = previous + cursor_uleb(c);
    for (size_t word = 1; word < layout->key_words; word++)
        row->key[word] = cursor_difference(c, row->key[word - 1]);
    for (size_t word = 0; word < layout->value_words; word++)
        row->value[word] = cursor_uleb(c);
    // In every table, the second value counts some of what the first one counts.
    require(r, row->value[0] && row->value[1] <= row->value[0]);
    require(r, layout->tag != TAG_ACCESSES || row->key[ACCESS_REGION] <= REGION_STACK);
}

static fdotap_error *read_table(struct reader *r, const struct table_layout *layout) {
    struct count_table *table = table_of(r->binary, layout);
    field(r, "a table whose binary gives it no unit");
    require(r, r->version < 2 || weight_of(r->binary, layout)->unit);
    uint64_t count = cursor_uleb(field(r, "the number of a table's rows"));
    if (!cursor_expect(&r->body, count, layout->key_words + layout->value_words))
        return NULL;
    if (count + table->size > MAX_ROWS)
        return too_many("rows in one table", MAX_ROWS);
    count_table_reserve(table, count);
    for (uint64_t previous = 0; count && !r->body.failed;) {
        struct count_row rows[32] = {0};
        size_t batch = MIN(count, G_N_ELEMENTS(rows));
        for (size_t i = 0; i < batch; i++) {
            read_row(r, layout, previous, &rows[i]);
            previous = rows[i].key[0];
        }
        count_table_add(table, rows, batch);
        count -= batch;
    }
    return NULL;
}

static fdotap_error *read_labels(struct reader *r) {
    const char *labels = cursor_string(field(r, "a set of labels"));
    require(r, labels && *labels && labels_are_valid(labels));
    if (r->body.failed)
        return NULL;
    r->recording = recording_part(r->whole, labels);
    r->binary = NULL;
    return g_tree_nnodes(r->whole->labelled) > MAX_PARTS ? too_many("sets of labels", MAX_PARTS)
                                                         : NULL;
}

// Unknown tags, and bytes after the fields that we know, come from a later release and are skipped.
static fdotap_error *read_section(struct reader *r, uint32_t tag) {
    if (tag == TAG_RUN)
        return read_run(r);
    if (tag == TAG_LABELS && r->version >= 2)
        return read_labels(r);
    if (tag == TAG_BINARY)
        return read_binary(r);
    if (tag < TAG_BRANCHES || tag > (r->version >= 2 ? TAG_STACKS : TAG_HEAP))
        return NULL;
    field(r, "a table before any binary");
    require(r, r->binary);
    if (r->body.failed)
        return NULL;
    for (size_t i = 0; i < G_N_ELEMENTS(tables); i++)
        if (tables[i].tag == tag)
            return read_table(r, &tables[i]);
    if (tag == TAG_CONTEXTS)
        stack_table_decode(&r->binary->contexts, COUNT_KEY_WORDS, field(r, "a calling context"));
    else if (tag == TAG_STACKS)
        stack_table_decode(&r->binary->stacks, 1, field(r, "a call stack"));
    else
        heap_contexts_decode(&r->binary->heap, field(r, "an allocation context"));
    r->field_start = r->body.pos;
    return NULL;
}

static fdotap_error *damaged(fdotap_error *err) {
    return error_with_hint(err, "copy the file again, or record again");
}

static fdotap_error *truncated(size_t size, const char *part, size_t start) {
    return damaged(
        error_new(FDOTAP_ERR_TRUNCATED,
                  "the recording is truncated: it ends at byte %zu, inside %s at byte %zu", size,
                  part, start));
}

static fdotap_error *check_frame(const uint8_t *data, size_t size, uint32_t *ret_version) {
    if (!recording_file_recognizes(data, size))
        return error_new(FDOTAP_ERR_BAD_MAGIC, "not a recording");
    struct cursor c = cursor_over(data, size);
    cursor_seek(&c, MAGIC_SIZE);
    uint32_t version = cursor_le32(&c);
    if (c.failed)
        return truncated(size, "the version", MAGIC_SIZE);
    if (version < OLDEST_VERSION || version > VERSION)
        return error_with_hint(error_new(FDOTAP_ERR_VERSION,
                                         "the recording has format version %u, and this fdotap "
                                         "reads versions %d to %d",
                                         version, OLDEST_VERSION, VERSION),
                               "use the release of fdotap that wrote it, or a later one");
    while (cursor_left(&c) > CHECKSUM_SIZE) {
        size_t start = c.pos;
        cursor_le32(&c);
        cursor_bytes(&c, cursor_le64(&c));
        if (c.failed)
            return truncated(size, "the section", start);
    }
    size_t start = c.pos;
    uint64_t checksum = cursor_le64(&c);
    if (c.failed)
        return truncated(size, "the checksum", start);
    if (checksum != XXH3_64bits(data, start))
        return damaged(error_new(FDOTAP_ERR_MALFORMED,
                                 "the recording is corrupt: wrong checksum at byte %zu", start));
    *ret_version = version;
    return NULL;
}

// Version 1 kept no periods. Look-ahead's rate follows from its counters; the others are assumed.
static void weigh_version_1(fdotap_recording *recording) {
    uint64_t samples = recording_counter(recording, COUNTER_SAMPLES);
    uint64_t entries = recording_counter(recording, COUNTER_BRANCH_ENTRIES);
    uint128 traced = (uint128)recording_counter(recording, COUNTER_TRACED_CPU) * CYCLES_PER_NS;
    struct sampling_rate rate = {
        .sample = entries ? ASSUMED_STACK_CYCLES : ASSUMED_TIMER_CYCLES,
        .branch = ASSUMED_STACK_CYCLES / ASSUMED_STACK_DEPTH,
        .access = ASSUMED_ACCESS_CYCLES,
        .is_timer = recording->modes & RECORDED_TIMER,
    };
    if (recording->modes == RECORDED_LOOKAHEAD && traced && samples && entries) {
        rate.sample = mean_cycles(traced, samples);
        rate.branch = mean_cycles(traced, entries);
        rate.access = rate.branch;
    } else {
        recording_count(recording, COUNTER_ASSUMED_RATE, samples);
    }
    recording_weigh(recording, &rate);
}

fdotap_error *recording_decode(const void *data, size_t size, fdotap_recording **ret) {
    g_autoptr(fdotap_recording) recording = fdotap_recording_new();
    struct reader r = {.whole = recording, .recording = recording};
    TRY(check_frame(data, size, &r.version));
    struct cursor c = cursor_over(data, size - CHECKSUM_SIZE);
    for (cursor_seek(&c, HEADER_SIZE); cursor_left(&c);) {
        size_t start = c.pos;
        uint32_t tag = cursor_le32(&c);
        uint64_t body_size = cursor_le64(&c);
        size_t body_start = c.pos;
        r.body = cursor_slice(&c, body_size);
        g_assert(!r.body.failed); // check_frame has walked the sections.
        TRY(read_section(&r, tag));
        if (r.body.failed)
            return damaged(error_new(
                FDOTAP_ERR_MALFORMED,
                "the recording is corrupt: bad section at byte %zu, with damage at byte %zu, in %s",
                start, body_start + r.field_start, r.field));
    }
    if (r.version == 1)
        weigh_version_1(recording);
    *ret = g_steal_pointer(&recording);
    return NULL;
}
