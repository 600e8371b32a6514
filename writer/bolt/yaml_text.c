// Reading and writing the profile with libyaml.
#include "writer/bolt/yaml_profile.h"

#include "core/numbers.h"
#include "core/scan.h"
#include "core/text.h"

#include <inttypes.h>
#include <string.h>
#include <yaml.h>

#define HEADER_KEY "header"
#define NAME_KEY "name"

bool yaml_profile_recognizes(const uint8_t *head, size_t size) {
    struct lines lines = lines_over(head, size);
    const char *line;
    size_t length;
    while (lines_next(&lines, &line, &length))
        if (*line != '#' && !(length == 3 && memcmp(line, "---", 3) == 0))
            return length == strlen(HEADER_KEY ":") && memcmp(line, HEADER_KEY ":", length) == 0;
    return false;
}

struct reader {
    yaml_parser_t parser;
    yaml_event_t event; // The next one, which has not been used yet.
    uint64_t weight;
};

static fdotap_error *malformed(size_t line_index, const char *problem, const char *detail) {
    g_autofree char *printable = text_printable(detail);
    return error_with_hint(
        error_new(FDOTAP_ERR_MALFORMED, "line %zu: %s%s", line_index + 1, problem, printable),
        "if the file was cut short or edited, write it again");
}

static fdotap_error *bad_event(const struct reader *r, const char *problem, const char *detail) {
    return malformed(r->event.start_mark.line, problem, detail);
}

static fdotap_error *advance(struct reader *r) {
    yaml_event_delete(&r->event);
    if (yaml_parser_parse(&r->parser, &r->event))
        return NULL;
    return malformed(r->parser.problem_mark.line, "bad YAML: ", r->parser.problem ?: "no memory");
}

static fdotap_error *take(struct reader *r, yaml_event_type_t type, const char *what) {
    return r->event.type == type ? advance(r) : bad_event(r, "expected ", what);
}

// Replaces `*text`.
static fdotap_error *take_text(struct reader *r, char **text) {
    if (r->event.type != YAML_SCALAR_EVENT)
        return bad_event(r, "expected ", "a name or a number");
    g_free(*text);
    *text = g_strdup((const char *)r->event.data.scalar.value);
    return advance(r);
}

static fdotap_error *take_number(struct reader *r, const struct yaml_field *field, uint64_t *ret) {
    const char *text =
        r->event.type == YAML_SCALAR_EVENT ? (const char *)r->event.data.scalar.value : "";
    bool is_hex = g_ascii_strncasecmp(text, "0x", 2) == 0;
    text += is_hex ? 2 : 0;
    if (!scan_digits(&text, NULL, is_hex ? 16 : 10, ret) || *text)
        return bad_event(r, "expected a whole number for ", field->name);
    if (field->role == YAML_COUNT)
        *ret = saturating_mul(*ret, r->weight);
    return advance(r);
}

static fdotap_error *unknown_key(const struct reader *r, const char *key) {
    if (strstr(key, "probe") || g_str_equal(key, "inline_tree"))
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED, "profiles with pseudo probes are not supported"),
            "merge-fdata reads them");
    return bad_event(r, "unknown key ", key);
}

static fdotap_error *read_list(struct reader *r, const struct yaml_kind *kind, yaml_items **list);

// Sets the field's bit in `*seen`.
static fdotap_error *read_pair(struct reader *r, const struct yaml_kind *kind,
                               struct yaml_item *item, unsigned *seen) {
    g_autofree char *key = NULL;
    TRY(take_text(r, &key));
    for (size_t i = 0; kind->fields[i].name; i++) {
        if (g_str_equal(key, kind->fields[i].name)) {
            *seen |= 1U << i;
            return take_number(r, &kind->fields[i], &item->values[i]);
        }
    }
    for (size_t i = 0; kind->lists[i]; i++)
        if (g_str_equal(key, kind->lists[i]->list_name))
            return read_list(r, kind->lists[i], &item->lists[i]);
    if (kind == &yaml_functions && g_str_equal(key, NAME_KEY))
        return take_text(r, &item->name);
    return unknown_key(r, key);
}

static fdotap_error *read_item(struct reader *r, const struct yaml_kind *kind,
                               struct yaml_item *item) {
    size_t line = r->event.start_mark.line;
    TRY(take(r, YAML_MAPPING_START_EVENT, "keys and values"));
    unsigned seen = 0;
    while (r->event.type != YAML_MAPPING_END_EVENT)
        TRY(read_pair(r, kind, item, &seen));
    for (size_t i = 0; kind->fields[i].name; i++)
        if (!kind->fields[i].is_optional && !(seen >> i & 1))
            return malformed(line, "the item has no ", kind->fields[i].name);
    if (kind == &yaml_functions && !item->name)
        return malformed(line, "the item has no ", NAME_KEY);
    return advance(r);
}

static fdotap_error *read_list(struct reader *r, const struct yaml_kind *kind, yaml_items **list) {
    TRY(take(r, YAML_SEQUENCE_START_EVENT, "a list"));
    *list = *list ?: yaml_list_new();
    while (r->event.type != YAML_SEQUENCE_END_EVENT) {
        yaml_items_append(*list, (struct yaml_item){0});
        TRY(read_item(r, kind, &(*list)->items[(*list)->count - 1]));
    }
    return advance(r);
}

static fdotap_error *read_flags(struct reader *r, char **flags) {
    TRY(take(r, YAML_SEQUENCE_START_EVENT, "a list"));
    g_autoptr(GString) words = g_string_new(NULL);
    g_autofree char *word = NULL;
    while (r->event.type != YAML_SEQUENCE_END_EVENT) {
        TRY(take_text(r, &word));
        g_string_append_printf(words, "%s%s", words->len ? " " : "", word);
    }
    g_free(*flags);
    *flags = g_strdup(words->str);
    return advance(r);
}

static fdotap_error *read_header(struct reader *r, yaml_profile *profile) {
    TRY(take(r, YAML_MAPPING_START_EVENT, "keys and values"));
    g_autofree char *key = NULL;
    while (r->event.type != YAML_MAPPING_END_EVENT) {
        TRY(take_text(r, &key));
        enum yaml_header i = 0;
        while (i < YAML_HEADER_COUNT && !g_str_equal(key, yaml_header_names[i]))
            i++;
        if (i == YAML_HEADER_COUNT)
            return unknown_key(r, key);
        TRY(i == YAML_FLAGS ? read_flags(r, &profile->header[i])
                            : take_text(r, &profile->header[i]));
    }
    if (g_strcmp0(profile->header[YAML_VERSION], "1") != 0)
        return error_new(FDOTAP_ERR_VERSION, "its profile-version is not 1");
    return advance(r);
}

static fdotap_error *read_document(struct reader *r, yaml_profile *profile) {
    TRY(advance(r));
    TRY(take(r, YAML_STREAM_START_EVENT, "YAML"));
    TRY(take(r, YAML_DOCUMENT_START_EVENT, "a document"));
    TRY(take(r, YAML_MAPPING_START_EVENT, "keys and values"));
    g_autofree char *key = NULL;
    while (r->event.type != YAML_MAPPING_END_EVENT) {
        TRY(take_text(r, &key));
        if (g_str_equal(key, HEADER_KEY))
            TRY(read_header(r, profile));
        else if (g_str_equal(key, yaml_functions.list_name))
            TRY(read_list(r, &yaml_functions, &profile->functions));
        else
            return unknown_key(r, key);
    }
    TRY(advance(r));
    TRY(take(r, YAML_DOCUMENT_END_EVENT, "the end of the document"));
    if (r->event.type != YAML_STREAM_END_EVENT)
        return bad_event(r, "expected ", "one document only");
    return NULL;
}

fdotap_error *yaml_profile_parse(const void *text, size_t size, uint64_t weight,
                                 yaml_profile **ret) {
    struct reader reader = {.weight = weight};
    if (!yaml_parser_initialize(&reader.parser))
        return error_new(FDOTAP_ERR_SYSTEM, "out of memory");
    yaml_parser_set_input_string(&reader.parser, text, size);
    g_autoptr(yaml_profile) profile = yaml_profile_new();
    fdotap_error *err = read_document(&reader, profile);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    TRY(err);
    if (!profile->functions->count)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "the profile has no functions"),
                               "record for longer, and convert again");
    yaml_list_normalize(&yaml_functions, profile->functions);
    *ret = g_steal_pointer(&profile);
    return NULL;
}

// Every text came from the parser, so it is valid, and only a write can fail. The caller learns of
// that from the stream.
static void emit_text(yaml_emitter_t *emitter, const char *text, yaml_scalar_style_t style) {
    yaml_event_t event;
    if (yaml_scalar_event_initialize(&event, NULL, NULL, (const yaml_char_t *)text, -1, true, true,
                                     style))
        yaml_emitter_emit(emitter, &event);
}

static void emit_word(yaml_emitter_t *emitter, const char *word) {
    emit_text(emitter, word, YAML_ANY_SCALAR_STYLE);
}

static void start_mapping(yaml_emitter_t *emitter, bool is_one_line) {
    yaml_event_t event;
    yaml_mapping_start_event_initialize(
        &event, NULL, NULL, true, is_one_line ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE);
    yaml_emitter_emit(emitter, &event);
}

static void start_list(yaml_emitter_t *emitter, bool is_one_line) {
    yaml_event_t event;
    yaml_sequence_start_event_initialize(&event, NULL, NULL, true,
                                         is_one_line ? YAML_FLOW_SEQUENCE_STYLE
                                                     : YAML_BLOCK_SEQUENCE_STYLE);
    yaml_emitter_emit(emitter, &event);
}

static void emit_end(yaml_emitter_t *emitter, yaml_event_type_t type) {
    yaml_emitter_emit(emitter, &(yaml_event_t){.type = type});
}

static void write_list(yaml_emitter_t *emitter, const struct yaml_kind *kind,
                       const yaml_items *list) {
    bool is_one_line = !kind->lists[0];
    emit_word(emitter, kind->list_name);
    start_list(emitter, is_one_line);
    for (const struct yaml_item *item = list->items; item < list->items + list->count; item++) {
        start_mapping(emitter, is_one_line);
        if (item->name) {
            emit_word(emitter, NAME_KEY);
            emit_text(emitter, item->name, YAML_SINGLE_QUOTED_SCALAR_STYLE);
        }
        for (size_t i = 0; kind->fields[i].name; i++) {
            if (kind->fields[i].is_optional && !item->values[i])
                continue;
            char number[24];
            g_snprintf(number, sizeof number, kind->fields[i].is_hex ? "0x%" PRIX64 : "%" PRIu64,
                       item->values[i]);
            emit_word(emitter, kind->fields[i].name);
            emit_word(emitter, number);
        }
        for (size_t i = 0; kind->lists[i]; i++)
            if (item->lists[i] && item->lists[i]->count)
                write_list(emitter, kind->lists[i], item->lists[i]);
        emit_end(emitter, YAML_MAPPING_END_EVENT);
    }
    emit_end(emitter, YAML_SEQUENCE_END_EVENT);
}

static void write_flags(yaml_emitter_t *emitter, const char *flags) {
    g_auto(GStrv) words = g_strsplit(flags, " ", -1);
    start_list(emitter, true);
    for (char **word = words; *word; word++)
        emit_word(emitter, *word);
    emit_end(emitter, YAML_SEQUENCE_END_EVENT);
}

static void write_header(yaml_emitter_t *emitter, const yaml_profile *profile) {
    emit_word(emitter, HEADER_KEY);
    start_mapping(emitter, false);
    for (enum yaml_header i = 0; i < YAML_HEADER_COUNT; i++) {
        const char *value = profile->header[i];
        if (!value)
            continue;
        emit_word(emitter, yaml_header_names[i]);
        if (i == YAML_FLAGS)
            write_flags(emitter, value);
        else
            emit_text(emitter, value,
                      *value ? YAML_ANY_SCALAR_STYLE : YAML_SINGLE_QUOTED_SCALAR_STYLE);
    }
    emit_end(emitter, YAML_MAPPING_END_EVENT);
}

// llvm-bolt tells YAML by its first line, "---".
void yaml_profile_write(const yaml_profile *profile, FILE *out) {
    yaml_emitter_t emitter;
    if (!yaml_emitter_initialize(&emitter))
        g_error("out of memory");
    yaml_emitter_set_output_file(&emitter, out);
    yaml_emitter_set_width(&emitter, -1);
    yaml_emitter_set_unicode(&emitter, true);
    yaml_event_t event;
    yaml_stream_start_event_initialize(&event, YAML_UTF8_ENCODING);
    yaml_emitter_emit(&emitter, &event);
    yaml_document_start_event_initialize(&event, NULL, NULL, NULL, false);
    yaml_emitter_emit(&emitter, &event);
    start_mapping(&emitter, false);
    write_header(&emitter, profile);
    write_list(&emitter, &yaml_functions, profile->functions);
    emit_end(&emitter, YAML_MAPPING_END_EVENT);
    emit_end(&emitter, YAML_DOCUMENT_END_EVENT);
    emit_end(&emitter, YAML_STREAM_END_EVENT);
    yaml_emitter_delete(&emitter);
}
