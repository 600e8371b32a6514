#include "writer/pprof/pprof.h"

#include "core/numbers.h"
#include "symbolizer/demangle.h"
#include "writer/binary_view.h"
#include "writer/pprof/protobuf.h"

#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

// The words of a binary's table of counts. The first may not be zero, so it is the sum of both.
enum { VALUE_BOTH, VALUE_SAMPLES, VALUE_BRANCHES };

// Strings and functions go out when they are first needed: fields may come in any order.
struct encoder {
    GString *profile;
    GHashTable *strings, *functions; // Each gives a key its number.
    GString *message, *location;     // Buffers for messages that are being made.
    uint64_t location_count, mapping_count;
    bool has_branches;
};

// Numbers count up from 0. Returns whether the key is new.
static bool number_key(GHashTable *table, const char *key, uint64_t *ret) {
    void *number;
    bool is_new = !g_hash_table_lookup_extended(table, key, NULL, &number);
    if (is_new) {
        number = GSIZE_TO_POINTER(g_hash_table_size(table));
        g_hash_table_insert(table, g_strdup(key), number);
    }
    *ret = GPOINTER_TO_SIZE(number);
    return is_new;
}

static uint64_t string_number(struct encoder *e, const char *text) {
    uint64_t number;
    if (number_key(e->strings, text, &number)) {
        g_autofree char *valid = g_utf8_make_valid(text, -1);
        put_bytes_field(e->profile, PROFILE_STRING, valid, strlen(valid));
    }
    return number;
}

static uint64_t function_id(struct encoder *e, const char *name, const char *file, uint32_t line) {
    uint64_t name_number = string_number(e, name), file_number = string_number(e, file ?: ""), id;
    char key[64];
    g_snprintf(key, sizeof key, "%" PRIx64 " %" PRIx64 " %x", name_number, file_number, line);
    if (number_key(e->functions, key, &id)) {
        g_autofree char *readable = demangle(name);
        put_number_field(e->message, FUNCTION_ID, id + 1);
        put_number_field(e->message, FUNCTION_NAME, string_number(e, readable));
        put_number_field(e->message, FUNCTION_SYSTEM_NAME, name_number);
        put_number_field(e->message, FUNCTION_FILE, file_number);
        put_number_field(e->message, FUNCTION_START_LINE, line);
        put_message_field(e->profile, PROFILE_FUNCTION, e->message);
    }
    return id + 1;
}

static void put_type(struct encoder *e, unsigned field, const char *name) {
    put_number_field(e->message, TYPE_NAME, string_number(e, name));
    put_number_field(e->message, TYPE_UNIT, string_number(e, "count"));
    put_message_field(e->profile, field, e->message);
}

static void put_line(struct encoder *e, const char *name, uint32_t start_line,
                     const struct source_position *at) {
    uint64_t function = function_id(e, name, at->file, start_line);
    put_number_field(e->message, LINE_FUNCTION, function);
    put_number_field(e->message, LINE_NUMBER, at->line);
    put_number_field(e->message, LINE_COLUMN, at->column);
    put_message_field(e->location, LOCATION_LINE, e->message);
}

// The outermost name is the symbol's, as in `report`.
static void put_lines(struct encoder *e, const struct symbol *symbol,
                      const struct source_location *location) {
    const struct source_position *at = &location->position;
    for (const struct inline_scope *s = location->scope; s; at = &s->call, s = s->caller)
        put_line(e, !s->caller && symbol ? symbol->name : inline_scope_name(s), s->decl_line, at);
    if (!location->scope && symbol)
        put_line(e, symbol->name, 0, at);
}

// Ends the location that is being made, and gives it its sample.
static void put_sample(struct encoder *e, uint64_t samples, uint64_t branches) {
    put_number_field(e->location, LOCATION_ID, ++e->location_count);
    put_message_field(e->profile, PROFILE_LOCATION, e->location);
    put_number_field(e->message, SAMPLE_LOCATION, e->location_count);
    put_number_field(e->message, SAMPLE_VALUE, MIN(samples, INT64_MAX));
    if (e->has_branches)
        put_number_field(e->message, SAMPLE_VALUE, MIN(branches, INT64_MAX));
    put_message_field(e->profile, PROFILE_SAMPLE, e->message);
}

static GArray *counts_by_address(const struct binary_view *view) {
    struct count_table table = {0};
    for (size_t word = VALUE_SAMPLES; word <= VALUE_BRANCHES; word++) {
        g_autoptr(GArray) counts = binary_view_counts(view, word == VALUE_BRANCHES);
        for (size_t i = 0; i < counts->len; i++) {
            const struct view_count *count = &g_array_index(counts, struct view_count, i);
            struct count_row row = {{count->address}, {count->count}};
            row.value[word] = count->count;
            count_table_add(&table, &row, 1);
        }
    }
    GArray *rows = count_table_sorted(&table);
    count_table_deinit(&table);
    return rows;
}

// Where the file is missing, addresses are file offsets, and so pprof can still look them up later.
static void put_mapping(struct encoder *e, const struct binary_view *view, const GArray *addresses,
                        bool has_lines) {
    struct code_range span = binary_view_code_span(view);
    uint64_t offset = span.start;
    for (size_t i = 0; view->job && i < view->job->binary->segments->len; i++) {
        const struct segment *at = &g_array_index(view->job->binary->segments, struct segment, i);
        if (at->address == span.start)
            offset = at->offset;
    }
    if (addresses->len)
        span.end = MAX(span.end, g_array_index(addresses, uint64_t, addresses->len - 1) + 1);
    struct binary_id id = view->recorded->id;
    if (view->job)
        elf_file_build_id(view->job->binary, &id);
    g_autofree char *hex = binary_id_to_hex(&id);
    put_number_field(e->message, MAPPING_ID, ++e->mapping_count);
    put_number_field(e->message, MAPPING_START, span.start);
    put_number_field(e->message, MAPPING_LIMIT, span.end);
    put_number_field(e->message, MAPPING_OFFSET, offset);
    put_number_field(e->message, MAPPING_FILE, string_number(e, view->recorded->path));
    if (id.kind == BINARY_ID_BUILD)
        put_number_field(e->message, MAPPING_BUILD_ID, string_number(e, hex));
    put_number_field(e->message, MAPPING_HAS_FUNCTIONS,
                     view->symbols && symbols_are_complete(view->symbols));
    for (unsigned field = MAPPING_HAS_FILES; field <= MAPPING_HAS_INLINE_FRAMES; field++)
        put_number_field(e->message, field, has_lines);
    put_message_field(e->profile, PROFILE_MAPPING, e->message);
}

static void put_binary(struct encoder *e, const struct binary_view *view) {
    g_autoptr(GArray) rows = counts_by_address(view);
    g_autoptr(GArray) addresses = g_array_sized_new(false, false, sizeof(uint64_t), rows->len);
    for (size_t i = 0; i < rows->len; i++)
        g_array_append_val(addresses, g_array_index(rows, struct count_row, i).key[0]);
    g_autoptr(inline_stacks) stacks = binary_view_stacks(view, addresses);
    put_mapping(e, view, addresses, stacks != NULL);
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        put_number_field(e->location, LOCATION_MAPPING, e->mapping_count);
        put_number_field(e->location, LOCATION_ADDRESS, row->key[0]);
        put_lines(e, binary_view_function_at(view, row->key[0]),
                  stacks ? &stacks->locations[i] : &(struct source_location){0});
        put_sample(e, row->value[VALUE_SAMPLES], row->value[VALUE_BRANCHES]);
    }
}

// Samples outside every binary still count, so that the viewer's percentages are true.
static void put_elsewhere(struct encoder *e, const char *name, uint64_t samples) {
    if (!samples)
        return;
    put_line(e, name, 0, &(struct source_position){0});
    put_sample(e, samples, 0);
}

static void put_profile(struct encoder *e, const fdotap_recording *recording,
                        const GPtrArray *views) {
    string_number(e, "");
    put_type(e, PROFILE_SAMPLE_TYPE, "samples");
    for (size_t i = 0; i < views->len; i++)
        e->has_branches |= ((struct binary_view *)views->pdata[i])->branches->len > 0;
    if (e->has_branches)
        put_type(e, PROFILE_SAMPLE_TYPE, "taken_branches");
    put_type(e, PROFILE_PERIOD_TYPE, "samples");
    put_number_field(e->profile, PROFILE_PERIOD, 1);
    put_number_field(e->profile, PROFILE_DEFAULT_SAMPLE_TYPE, string_number(e, "samples"));
    put_number_field(e->profile, PROFILE_DURATION,
                     MIN(recording_counter(recording, COUNTER_DURATION), INT64_MAX));
    const struct binary_view *main = binary_views_main(views);
    put_binary(e, main);
    for (size_t i = 0; i < views->len; i++)
        if (views->pdata[i] != main)
            put_binary(e, views->pdata[i]);
    if (!e->location_count)
        return;
    put_elsewhere(e, "[kernel]", recording_counter(recording, COUNTER_KERNEL_SAMPLES));
    put_elsewhere(e, "[unknown]", recording_counter(recording, COUNTER_UNATTRIBUTED));
}

static fdotap_error *write_gzipped(const GString *data, FILE *out) {
    enum { GZIP_WINDOW_BITS = 16 + MAX_WBITS };
    if (data->len > INT32_MAX)
        return error_new(FDOTAP_ERR_TOO_LARGE, "the profile is over pprof's limit of 2 GiB");
    z_stream stream = {.next_in = (const Bytef *)data->str, .avail_in = data->len};
    int status = deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                              Z_DEFAULT_STRATEGY);
    while (status == Z_OK) {
        Bytef buffer[1 << 14];
        stream.next_out = buffer;
        stream.avail_out = sizeof buffer;
        status = deflate(&stream, Z_FINISH);
        fwrite(buffer, 1, stream.next_out - buffer, out);
    }
    deflateEnd(&stream);
    return status == Z_STREAM_END
               ? NULL
               : error_new(FDOTAP_ERR_SYSTEM, "cannot compress the profile: %s", zError(status));
}

fdotap_error *pprof_write(writer_job *job, FILE *out) {
    g_autoptr(GPtrArray) views = NULL;
    TRY(binary_views_around(job, &views));
    g_autoptr(GString) profile = g_string_new(NULL), message = g_string_new(NULL),
                       location = g_string_new(NULL);
    g_autoptr(GHashTable) strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(GHashTable) functions = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct encoder e = {profile, strings, functions, message, location};
    put_profile(&e, job->recording, views);
    if (!e.location_count)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "no code was sampled in any binary"),
            "record for longer, while the program is busy");
    return write_gzipped(profile, out);
}
