#include "writer/pprof/pprof.h"

#include "core/numbers.h"
#include "symbolizer/demangle.h"
#include "writer/pprof/protobuf.h"
#include "writer/sampled_stacks.h"

#include <inttypes.h>

#define ZLIB_CONST
#include <zlib.h>

// Strings and functions go out when they are first needed: fields may come in any order.
struct encoder {
    GString *profile;
    GHashTable *strings, *functions; // Each gives a key its number.
    GString *message, *location;     // Buffers for messages that are being made.
    uint64_t location_count, mapping_count;
    bool has_branches;
    uint64_t last_address; // These two describe the locations of the mapping that comes next.
    bool has_lines;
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

// Go's compiler wants stacks without the wrappers that it generated, like Go's own.
static bool is_only_wrappers(const struct source_location *location) {
    for (const struct inline_scope *s = location->scope; s; s = s->caller)
        if (!s->is_wrapper)
            return false;
    return location->scope;
}

// The outermost name is the symbol's, as in `report`.
static void put_lines(struct encoder *e, const struct symbol *symbol,
                      const struct source_location *location) {
    const struct source_position *at = &location->position;
    for (const struct inline_scope *s = location->scope; s; at = &s->call, s = s->caller)
        if (!s->is_wrapper || is_only_wrappers(location))
            put_line(e, !s->caller && symbol ? symbol->name : inline_scope_name(s), s->decl_line,
                     at);
    if (!location->scope && symbol)
        put_line(e, symbol->name, 0, at);
}

// Ends the location that is being made, and returns its id.
static uint64_t put_location(struct encoder *e) {
    put_number_field(e->location, LOCATION_ID, ++e->location_count);
    put_message_field(e->profile, PROFILE_LOCATION, e->location);
    return e->location_count;
}

// Ends the sample whose locations are in `message`.
static void put_sample(struct encoder *e, uint64_t samples, uint64_t branches) {
    put_number_field(e->message, SAMPLE_VALUE, MIN(samples, INT64_MAX));
    if (e->has_branches)
        put_number_field(e->message, SAMPLE_VALUE, MIN(branches, INT64_MAX));
    put_message_field(e->profile, PROFILE_SAMPLE, e->message);
}

// Where the file is missing, addresses are file offsets, and so pprof can still look them up later.
static void put_mapping(struct encoder *e, const struct binary_view *view, uint64_t last_address,
                        bool has_lines) {
    struct code_range span = binary_view_code_span(view);
    uint64_t offset = span.start;
    for (size_t i = 0; view->job && i < view->job->binary->segments->len; i++) {
        const struct segment *at = &g_array_index(view->job->binary->segments, struct segment, i);
        if (at->address == span.start)
            offset = at->offset;
    }
    span.end = MAX(span.end, last_address + 1);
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

static uint64_t put_code_location(struct encoder *e, const struct binary_view *view,
                                  uint64_t address, const struct source_location *source) {
    put_number_field(e->location, LOCATION_MAPPING, e->mapping_count + 1);
    put_number_field(e->location, LOCATION_ADDRESS, address);
    put_lines(e, binary_view_function_at(view, address), source);
    e->last_address = MAX(e->last_address, address);
    e->has_lines |= source->scope != NULL;
    return put_location(e);
}

static void put_branches(struct encoder *e, const struct binary_view *view) {
    g_autoptr(GArray) edges = binary_view_counts(view, true);
    g_autoptr(GArray) addresses = g_array_sized_new(false, false, sizeof(uint64_t), edges->len);
    const struct view_count *rows = (const void *)edges->data;
    for (size_t i = 0; i < edges->len; i++)
        g_array_append_val(addresses, rows[i].address);
    g_autoptr(inline_stacks) lines = binary_view_stacks(view, addresses);
    uint64_t count = 0;
    for (size_t i = 0; i < edges->len; i++) {
        add_weighted(&count, rows[i].count, 1);
        if (i + 1 < edges->len && rows[i + 1].address == rows[i].address)
            continue;
        uint64_t location = put_code_location(
            e, view, rows[i].address, lines ? &lines->locations[i] : &(struct source_location){0});
        put_number_field(e->message, SAMPLE_LOCATION, location);
        put_sample(e, 0, count);
        count = 0;
    }
}

// Gives the binary's places their `locations`.
static void put_binary(struct encoder *e, const struct binary_view *view,
                       const stack_place_array *places, uint64_t *locations) {
    e->last_address = 0;
    e->has_lines = false;
    for (size_t i = 0; i < places->count; i++) {
        const struct stack_place *place = &places->items[i];
        if (place->view == view)
            locations[i] = put_code_location(e, view, place->address, &place->source);
    }
    put_branches(e, view);
    put_mapping(e, view, e->last_address, e->has_lines);
}

static uint64_t put_named_location(struct encoder *e, const char *name) {
    put_line(e, name, 0, &(struct source_position){0});
    return put_location(e);
}

static void put_stacks(struct encoder *e, const sampled_stacks *stacks, uint64_t *locations) {
    const struct stack_place *places = stacks->places->items;
    const struct stack_node *nodes = stacks->nodes->items;
    for (size_t i = 0; i < stacks->places->count; i++)
        if (!places[i].view)
            locations[i] = put_named_location(e, "[unknown]");
    for (uint32_t leaf = 0; leaf < stacks->nodes->count; leaf++) {
        if (!nodes[leaf].samples)
            continue;
        for (uint32_t i = leaf; i != STACK_NO_CALLER; i = nodes[i].caller)
            if (i == leaf || !is_only_wrappers(&places[nodes[i].place].source))
                put_number_field(e->message, SAMPLE_LOCATION, locations[nodes[i].place]);
        put_sample(e, nodes[leaf].samples, 0);
    }
}

// Samples outside every binary still count, so that the viewer's percentages are true.
static void put_elsewhere(struct encoder *e, const char *name, uint64_t samples) {
    if (!samples)
        return;
    uint64_t location = put_named_location(e, name);
    put_number_field(e->message, SAMPLE_LOCATION, location);
    put_sample(e, samples, 0);
}

static void put_profile(struct encoder *e, const fdotap_recording *recording,
                        const sampled_stacks *stacks) {
    const GPtrArray *views = stacks->views;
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
    g_autofree uint64_t *locations = g_new0(uint64_t, stacks->places->count + 1);
    put_binary(e, main, stacks->places, locations);
    for (size_t i = 0; i < views->len; i++)
        if (views->pdata[i] != main)
            put_binary(e, views->pdata[i], stacks->places, locations);
    put_stacks(e, stacks, locations);
    if (!e->location_count)
        return;
    put_elsewhere(e, "[kernel]", binary_views_kernel_samples(stacks->views, recording));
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
    g_autoptr(sampled_stacks) stacks = sampled_stacks_new(views, job->options);
    if (views->len)
        put_profile(&e, job->recording, stacks);
    if (!e.location_count)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SAMPLES, "no code was sampled in any binary"),
            "record for longer, while the program is busy");
    return write_gzipped(profile, out);
}
