// LLVM's text format. Each level of inlining adds one leading space.
//
//     f:30:2          NAME:TOTAL:HEAD
//      1: 10 g:4      LINE[.DISCRIMINATOR]: COUNT[ TARGET:COUNT]...
//      2.1: h:20      LINE[.DISCRIMINATOR]: INLINED_NAME:TOTAL
//       0: 20
//
// A place may also have a line "1: vtables NAME:COUNT...". In a probe profile, each body ends with
// "!CFGChecksum: N" and, unless they are 0, "!Attributes: N". In a profile of calling contexts,
// each top-level name is a context between brackets.
#include "writer/sample/formats.h"

#include "core/bytes.h"
#include "core/scan.h"
#include "core/text.h"
#include "writer/sample/context_names.h"

// A line or a part of one. It has no NUL at its end.
struct span {
    const char *start, *end;
};

static bool take_char(struct span *text, char wanted) {
    bool found = text->start < text->end && *text->start == wanted;
    text->start += found;
    return found;
}

static bool take_word(struct span *text, const char *word) {
    size_t length = strlen(word);
    bool found = (size_t)(text->end - text->start) >= length && !memcmp(text->start, word, length);
    text->start += found ? length : 0;
    return found;
}

static size_t take_blanks(struct span *text) {
    const char *start = text->start;
    while (take_char(text, ' ') || take_char(text, '\t')) {
    }
    return text->start - start;
}

static inline bool take_number(struct span *text, uint64_t *ret) {
    return scan_digits(&text->start, text->end, 10, ret);
}

// Takes ":NUMBER" from the end, since names may hold colons. A name must remain.
static bool take_last_number(struct span *text, uint64_t *ret) {
    const char *colon = memrchr(text->start, ':', text->end - text->start);
    if (!colon || colon == text->start)
        return false;
    struct span digits = {colon + 1, text->end};
    text->end = colon;
    return take_number(&digits, ret) && digits.start == digits.end;
}

// Takes "NAME:NUMBER" and the blanks after it. The name may hold both colons and blanks.
static bool take_call(struct span *text, struct span *ret_name, uint64_t *ret_count) {
    for (struct span rest = *text; rest.start < rest.end;) {
        const char *colon = memchr(rest.start, ':', rest.end - rest.start);
        if (!colon || colon == text->start)
            return false;
        rest.start = colon + 1;
        if (take_number(&rest, ret_count) && (rest.start == rest.end || take_blanks(&rest))) {
            *ret_name = (struct span){text->start, colon};
            *text = rest;
            return true;
        }
    }
    return false;
}

// The next line that is no comment, after its indentation.
static bool next_line(struct lines *lines, struct span *ret, size_t *ret_indentation) {
    const char *line;
    size_t length;
    while (lines_next(lines, &line, &length)) {
        *ret = (struct span){line, line + length};
        *ret_indentation = take_blanks(ret);
        if (ret->start < ret->end && *ret->start != '#')
            return true;
    }
    return false;
}

bool llvm_text_recognizes(const uint8_t *head, size_t size) {
    struct lines lines = lines_over(head, size);
    struct span line;
    size_t indentation;
    uint64_t total, calls;
    if (memchr(head, 0, size))
        return false;
    if (!next_line(&lines, &line, &indentation))
        return size >= 1024 && memchr(head, '#', size); // Comments fill the head.
    if (line.end == (const char *)head + size && size >= 1024)
        return *line.start == '_' || *line.start == '['; // So may a mangled name or a context.
    return take_last_number(&line, &calls) && take_last_number(&line, &total);
}

struct text_reader {
    sample_profile *profile;
    // The nodes that the next line may belong to: the top, a function, and inlined bodies.
    struct sample_node *open[SAMPLE_MAX_DEPTH + 2];
    size_t depth; // The index of the innermost.
};

static fdotap_error *expected(const char *what) {
    return error_new(FDOTAP_ERR_MALFORMED, "expected %s", what);
}

static const char *copy_name(struct text_reader *reader, struct span name) {
    return sample_profile_string(reader->profile, name.start, name.end - name.start);
}

static struct sample_node *open_node(struct text_reader *reader, uint64_t place, struct span name) {
    struct sample_node *parent = reader->open[reader->depth++];
    return reader->open[reader->depth] =
               sample_node_add_child(parent, place, copy_name(reader, name));
}

static fdotap_error *read_function_line(struct text_reader *reader, struct span line) {
    sample_profile *profile = reader->profile;
    uint64_t total, head;
    if (!take_last_number(&line, &head) || !take_last_number(&line, &total))
        return expected("NAME:TOTAL:HEAD, or a space at the start of the line");
    bool is_context = take_char(&line, '[');
    if (profile->top.child_count && is_context != profile->encoding.contexts)
        return expected("brackets around the names of all functions, or of none");
    profile->encoding.contexts = is_context;
    if (is_context && (line.start == line.end || line.end[-1] != ']'))
        return expected("a closing bracket after the context");
    line.end -= is_context;
    struct sample_node *function = open_node(reader, 0, line);
    function->total = total;
    function->head = head;
    if (!is_context)
        return NULL;
    g_autoptr(context_frame_array) frames = context_name_parse(function->name, profile->strings);
    return frames ? NULL : expected("a context such as [main:3 @ f:1 @ g]");
}

static fdotap_error *read_vtables(struct text_reader *reader, uint64_t place, struct span line) {
    take_blanks(&line);
    while (line.start < line.end) {
        struct span name;
        uint64_t count;
        if (!take_call(&line, &name, &count))
            return expected("VTABLE:COUNT after \"vtables\"");
        sample_node_add_vtable(reader->open[reader->depth], place, copy_name(reader, name), count);
    }
    return NULL;
}

static bool take_value(struct span *line, uint64_t *ret) {
    take_blanks(line);
    return take_number(line, ret) && line->start == line->end;
}

static fdotap_error *read_metadata(struct text_reader *reader, struct span line) {
    struct sample_encoding *encoding = &reader->profile->encoding;
    struct sample_node *node = reader->open[reader->depth];
    uint64_t attributes;
    if (take_word(&line, "!CFGChecksum:")) {
        encoding->probes = true;
        return take_value(&line, &node->checksum) ? NULL : expected("a checksum of 64 bits");
    }
    if (take_word(&line, "!Attributes:")) {
        if (!take_value(&line, &attributes) || attributes > UINT32_MAX)
            return expected("attributes of 32 bits");
        node->attributes = attributes;
        encoding->preinlined |= (attributes & ATTRIBUTE_SHOULD_BE_INLINED) != 0;
        return NULL;
    }
    // This only lets a compiler skip the function early.
    bool is_flat = take_word(&line, "!Flat") && line.start == line.end;
    return is_flat ? NULL : expected("!CFGChecksum or !Attributes");
}

static fdotap_error *read_inlined_call(struct text_reader *reader, uint64_t place,
                                       struct span line) {
    uint64_t total;
    if (!take_last_number(&line, &total))
        return expected("a count or NAME:TOTAL after the line offset");
    if (reader->depth > SAMPLE_MAX_DEPTH)
        return sample_error_too_deep();
    open_node(reader, place, line)->total = total;
    return NULL;
}

static fdotap_error *read_body_line(struct text_reader *reader, struct span line) {
    uint64_t offset, discriminator = 0, count;
    if (*line.start == '!')
        return read_metadata(reader, line);
    if (!take_number(&line, &offset) ||
        (take_char(&line, '.') && !take_number(&line, &discriminator)) || !take_char(&line, ':'))
        return expected("a line offset and a colon");
    if (offset > SAMPLE_MAX_LINE_OFFSET || discriminator > UINT32_MAX)
        return expected("a line offset of 16 bits and a discriminator of 32 bits");
    uint64_t place = sample_place(offset, discriminator);
    take_blanks(&line);
    if (take_word(&line, "vtables "))
        return read_vtables(reader, place, line);
    if (line.start < line.end && !g_ascii_isdigit(*line.start))
        return read_inlined_call(reader, place, line);

    if (!take_number(&line, &count) || (line.start < line.end && !take_blanks(&line)))
        return expected("a whole count of at most 64 bits after the line offset");
    struct sample_node *node = reader->open[reader->depth];
    sample_node_add_record(node, place, count);
    while (line.start < line.end) {
        struct span target;
        if (!take_call(&line, &target, &count))
            return expected("TARGET:COUNT after the count");
        sample_node_add_call(node, place, copy_name(reader, target), count);
    }
    return NULL;
}

static fdotap_error *read_line(struct text_reader *reader, struct span line, size_t indentation) {
    if (indentation > reader->depth)
        return error_with_hint(expected("less indentation"),
                               "each level of inlining is indented by one more space");
    reader->depth = indentation;
    return indentation ? read_body_line(reader, line) : read_function_line(reader, line);
}

fdotap_error *llvm_text_read(const void *data, size_t size, sample_profile **ret) {
    if (size && memchr(data, 0, size))
        return error_new(FDOTAP_ERR_MALFORMED, "the text profile holds a NUL byte");
    g_autoptr(sample_profile) profile =
        sample_profile_new((struct sample_encoding){.format = SAMPLE_LLVM_TEXT});
    struct text_reader reader = {.profile = profile, .open = {&profile->top}};
    struct lines lines = lines_over(data, size);
    struct span line;
    size_t indentation;
    while (next_line(&lines, &line, &indentation)) {
        fdotap_error *err = read_line(&reader, line, indentation);
        if (err)
            return error_in(err, "line %zu", lines.number);
    }
    if (!profile->top.child_count)
        return error_new(FDOTAP_ERR_NO_SAMPLES, "the text profile has no functions");
    sample_node_normalize(&profile->top, RECORDS_ADD);
    *ret = g_steal_pointer(&profile);
    return NULL;
}

// printf would take most of the writer's time.
static void put_number(GString *out, char before, uint64_t value) {
    char text[24], *start = text + sizeof text;
    do {
        *--start = (char)('0' + value % 10);
    } while (value /= 10);
    *--start = before;
    put_bytes(out, start, text + sizeof text - start);
}

enum name_use { NAME_OF_BODY, NAME_OF_TARGET, NAME_OF_CONTEXT };

// The format has no quoting. No compiler makes a name that needs it, so an escape that matches no
// function does less harm than a name that reads as more lines or counts.
static void put_name(GString *out, const char *name, enum name_use use) {
    bool is_target = use == NAME_OF_TARGET;
    bool is_hash = !name[strspn(name, "0123456789")];
    if (!*name)
        g_string_append(out, "\\x00");
    for (const char *c = name; *c; c++) {
        bool misleads = c == name && use != NAME_OF_CONTEXT &&
                        (strchr(" #[!:", *c) || (g_ascii_isdigit(*c) && !is_hash));
        if (misleads || g_ascii_iscntrl(*c) || (is_target && *c == ':' && g_ascii_isdigit(c[1])))
            g_string_append_printf(out, "\\x%02x", *c);
        else
            g_string_append_c(out, *c);
    }
}

static void put_indentation(GString *out, unsigned depth) {
    for (unsigned i = 0; i < depth; i++)
        g_string_append_c(out, ' ');
}

static void put_place(GString *out, unsigned depth, uint64_t place) {
    put_indentation(out, depth);
    put_number(out, ' ', place_line(place));
    if (place_discriminator(place))
        put_number(out, '.', place_discriminator(place));
    g_string_append_c(out, ':');
}

static void put_calls(GString *out, const struct sample_call *calls, uint32_t count) {
    g_autofree struct sample_call *hottest = sample_calls_hottest(calls, count);
    for (uint32_t i = 0; i < count; i++) {
        g_string_append_c(out, ' ');
        put_name(out, hottest[i].target, NAME_OF_TARGET);
        put_number(out, ':', hottest[i].count);
    }
}

// Writes those from index `next` on whose place is at most `last`, and returns the next index.
static uint32_t put_vtables(GString *out, const struct sample_node *node, unsigned depth,
                            uint32_t next, uint64_t last) {
    while (next < node->vtable_count && node->vtables[next].place <= last) {
        uint64_t place = node->vtables[next].place;
        put_place(out, depth, place);
        g_string_append(out, " vtables ");
        for (; next < node->vtable_count && node->vtables[next].place == place; next++) {
            put_name(out, node->vtables[next].target, NAME_OF_TARGET);
            put_number(out, ':', node->vtables[next].count);
            g_string_append_c(out, ' ');
        }
        g_string_append_c(out, '\n');
    }
    return next;
}

static void put_metadata(GString *out, unsigned depth, const char *label, uint64_t value) {
    put_indentation(out, depth + 1);
    g_string_append(out, label);
    put_number(out, ' ', value);
    g_string_append_c(out, '\n');
}

static void put_body(GString *out, const sample_profile *profile, const struct sample_node *node,
                     unsigned depth) {
    uint32_t next_vtable = 0;
    for (uint32_t i = 0, next_call = 0; i < node->record_count; i++) {
        put_place(out, depth, node->records[i].place);
        put_number(out, ' ', node->records[i].count);
        uint32_t calls = sample_node_calls_at(node, next_call, node->records[i].place);
        if (calls)
            put_calls(out, &node->calls[next_call], calls);
        next_call += calls;
        g_string_append_c(out, '\n');
        next_vtable = put_vtables(out, node, depth, next_vtable, node->records[i].place);
    }
    put_vtables(out, node, depth, next_vtable, UINT64_MAX);
    for (uint32_t i = 0; i < node->child_count; i++) {
        const struct sample_node *child = node->children[i];
        put_place(out, depth, child->place);
        g_string_append_c(out, ' ');
        put_name(out, child->name, NAME_OF_BODY);
        put_number(out, ':', child->total);
        g_string_append_c(out, '\n');
        put_body(out, profile, child, depth + 1);
    }
    if (profile->encoding.probes)
        put_metadata(out, depth, "!CFGChecksum:", node->checksum);
    if (node->attributes)
        put_metadata(out, depth, "!Attributes:", node->attributes);
}

void llvm_text_write_function(const sample_profile *profile, const struct sample_node *function,
                              GString *out) {
    if (profile->encoding.contexts) {
        g_string_append_c(out, '[');
        put_name(out, function->name, NAME_OF_CONTEXT);
        g_string_append_c(out, ']');
    } else {
        put_name(out, function->name, NAME_OF_BODY);
    }
    put_number(out, ':', function->total);
    put_number(out, ':', function->head);
    g_string_append_c(out, '\n');
    put_body(out, profile, function, 0);
}

void llvm_text_write(const sample_profile *profile, GString *out) {
    g_autoptr(GPtrArray) functions = sample_profile_hottest(profile);
    for (guint i = 0; i < functions->len; i++)
        llvm_text_write_function(profile, functions->pdata[i], out);
}
