#include "writer/bolt/fdata.h"

#include "core/text.h"
#include "writer/bolt/fields.h"

#include <string.h>

#define SAMPLED_HEADER "no_lbr"
#define TRANSLATED_HEADER "boltedcollection"

// A name as it stands in the text.
struct spelling {
    const char *text;
    size_t length;
    uint32_t name;
};

struct parser {
    fdata *profile; // Takes the names at once, and the rest only if the whole text is good.
    bool is_sampled, is_translated;
    GPtrArray *events;
    GArray *records;
    struct spelling last_source; // Most names repeat it.
    GString *scratch;
};

static bool takes_keyword(struct fields *f, const char *keyword) {
    struct fields after = *f;
    size_t length;
    const char *word = fields_word(&after, &length);
    if (length != strlen(keyword) || g_ascii_strncasecmp(word, keyword, length) != 0)
        return false;
    *f = after;
    return true;
}

bool fdata_recognizes(const uint8_t *head, size_t size) {
    struct lines lines = lines_over(head, size);
    const char *line;
    size_t length;
    if (!lines_next(&lines, &line, &length))
        return false;
    struct fields f = fields_over(line, length);
    return takes_keyword(&f, SAMPLED_HEADER) || takes_keyword(&f, TRANSLATED_HEADER) ||
           (fields_number(&f, 10) <= 5 && !f.failed && f.next < f.end);
}

static bool parse_header(struct parser *p, struct fields f) {
    if (takes_keyword(&f, TRANSLATED_HEADER))
        return p->is_translated = fields_done(&f);
    if (!takes_keyword(&f, SAMPLED_HEADER))
        return false;
    while (f.next < f.end) {
        size_t length;
        const char *event = fields_word(&f, &length);
        g_ptr_array_add(p->events, g_strndup(event, length));
    }
    return p->is_sampled = true;
}

// Leaves the name in `scratch`, and returns where its spelling ends.
static const char *unescape_name(struct parser *p, struct fields *f) {
    const char *end = memchr(f->next, ' ', f->end - f->next) ?: f->end;
    g_string_truncate(p->scratch, 0);
    if (!memchr(f->next, '\\', end - f->next)) {
        g_string_append_len(p->scratch, f->next, end - f->next);
        return end;
    }
    for (end = f->next; end < f->end && *end != ' '; end++) {
        end += *end == '\\' && end + 1 < f->end;
        g_string_append_c(p->scratch, *end);
    }
    return end;
}

static struct spelling parse_name(struct parser *p, struct fields *f) {
    struct spelling found = p->last_source;
    if (found.length && (size_t)(f->end - f->next) > found.length && f->next[found.length] == ' ' &&
        memcmp(f->next, found.text, found.length) == 0) {
        fields_finish(f, f->next + found.length);
        return found;
    }
    found = (struct spelling){f->next, unescape_name(p, f) - f->next};
    fields_finish(f, f->next + found.length);
    f->failed |= strlen(p->scratch->str) != p->scratch->len;
    if (!f->failed)
        found.name = fdata_name(p->profile, p->scratch->str);
    return found;
}

// Kinds 0 to 2 are unknown, global and local. Memory records add 3.
static struct fdata_place parse_place(struct parser *p, struct fields *f, bool is_source,
                                      bool *ret_is_memory) {
    uint64_t kind = fields_number(f, 10);
    f->failed |= kind > 5;
    *ret_is_memory = kind >= 3;
    struct spelling spelling = parse_name(p, f);
    if (is_source)
        p->last_source = spelling;
    return (struct fdata_place){fields_number(f, 16), kind % 3 ? spelling.name : FDATA_UNKNOWN};
}

static bool parse_record(struct parser *p, struct fields f, struct fdata_record *ret) {
    bool is_memory, is_memory_target;
    *ret = (struct fdata_record){.from = parse_place(p, &f, true, &is_memory)};
    ret->kind = is_memory ? FDATA_MEMORY : p->is_sampled ? FDATA_SAMPLE : FDATA_BRANCH;
    if (ret->kind != FDATA_SAMPLE) {
        ret->to = parse_place(p, &f, false, &is_memory_target);
        f.failed |= is_memory != is_memory_target;
    }
    if (ret->kind == FDATA_BRANCH)
        ret->mispredicts = fields_number(&f, 10);
    ret->count = fields_number(&f, 10);
    return fields_done(&f);
}

static fdotap_error *parse_lines(struct parser *p, const void *text, size_t size) {
    static const char *const forms[] = {
        [FDATA_BRANCH] = "1 FUNCTION OFFSET 1 FUNCTION OFFSET MISPREDICTS COUNT",
        [FDATA_SAMPLE] = "1 FUNCTION OFFSET COUNT",
        [FDATA_MEMORY] = "4 FUNCTION OFFSET 4 DATA OFFSET COUNT",
    };
    struct lines lines = lines_over(text, size);
    const char *line;
    size_t length;
    while (lines_next(&lines, &line, &length)) {
        struct fields f = fields_over(line, length);
        struct fdata_record record;
        if (!p->records->len && parse_header(p, f))
            continue;
        if (!parse_record(p, f, &record))
            return error_with_hint(
                error_new(FDOTAP_ERR_MALFORMED, "line %zu is not an fdata record", lines.number),
                "the form is \"%s\"; if the file was cut short, write it again",
                forms[record.kind]);
        g_array_append_val(p->records, record);
    }
    if (!p->records->len)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES, "the profile has no records"),
                               "record for longer, and convert again");
    return NULL;
}

static fdotap_error *check_fits(const struct parser *p, const fdata *sum) {
    if (p->is_sampled != sum->is_sampled)
        return error_with_hint(error_new(FDOTAP_ERR_MISMATCH,
                                         "it counts %s, and the profiles before it count %s",
                                         p->is_sampled ? "plain samples (no_lbr)" : "branches",
                                         p->is_sampled ? "branches" : "plain samples (no_lbr)"),
                               "merge the two kinds apart, and prefer the one with branches");
    if (p->is_translated != sum->is_translated)
        return error_with_hint(
            error_new(FDOTAP_ERR_MISMATCH,
                      "it %s from an optimized binary (boltedcollection), unlike those before it",
                      p->is_translated ? "is" : "is not"),
            "merge the two kinds apart: llvm-bolt matches their offsets by different rules");
    return NULL;
}

fdotap_error *fdata_parse(fdata **sum, const void *text, size_t size, uint64_t weight) {
    g_autoptr(fdata) first = *sum ? NULL : fdata_new();
    g_autoptr(GPtrArray) events = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct fdata_record));
    g_autoptr(GString) scratch = g_string_new(NULL);
    struct parser p = {first ?: *sum, .events = events, .records = records, .scratch = scratch};
    TRY(parse_lines(&p, text, size));
    if (first) {
        first->is_sampled = p.is_sampled;
        first->is_translated = p.is_translated;
        *sum = g_steal_pointer(&first);
    }
    TRY(check_fits(&p, *sum));
    for (size_t i = 0; i < events->len; i++)
        g_tree_insert((*sum)->events, g_strdup(events->pdata[i]), NULL);
    fdata_add(*sum, records, weight);
    return NULL;
}
