#include "core/text.h"

#include <string.h>

struct lines lines_over(const void *data, size_t size) {
    const char *start = data ? data : "";
    size_t mark = size >= 3 && memcmp(start, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    return (struct lines){.next = start + mark, .end = start + size};
}

bool lines_next(struct lines *lines, const char **ret_line, size_t *ret_length) {
    while (lines->next < lines->end) {
        const char *start = lines->next;
        const char *stop = memchr(start, '\n', lines->end - start) ?: lines->end;
        lines->next = stop + (stop < lines->end);
        lines->number++;
        while (stop > start && g_ascii_isspace(stop[-1]))
            stop--;
        if (stop > start) {
            *ret_line = start;
            *ret_length = stop - start;
            return true;
        }
    }
    return false;
}

char *text_printable(const char *text) {
    GString *out = g_string_new(NULL);
    while (*text) {
        gunichar character = g_utf8_get_char_validated(text, -1);
        if (g_unichar_validate(character) && !g_unichar_iscntrl(character)) {
            g_string_append_unichar(out, character);
            text = g_utf8_next_char(text);
        } else {
            g_string_append_printf(out, "\\x%02x", (uint8_t)*text++);
        }
    }
    return g_string_free(out, false);
}

json_t *text_to_json(const char *text) {
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}
