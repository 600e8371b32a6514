// The blank-separated fields of a line of BOLT's text formats. Like a cursor, it fails once and
// stays failed.
#pragma once

#include "core/scan.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct fields {
    const char *next, *end;
    bool failed;
};

static inline bool is_blank(char c) {
    return c == ' ' || c == '\t';
}

static inline struct fields fields_over(const char *line, size_t length) {
    struct fields f = {line, line + length};
    while (f.next < f.end && is_blank(*f.next))
        f.next++;
    return f;
}

// Ends the field that stops at `end`, which must not be empty.
static inline void fields_finish(struct fields *f, const char *end) {
    bool failed = f->failed || end == f->next || (end < f->end && !is_blank(*end));
    *f = fields_over(end, f->end - end);
    f->failed = failed;
}

static inline uint64_t fields_number(struct fields *f, unsigned base) {
    uint64_t value = 0;
    const char *at = f->next;
    scan_digits(&at, f->end, base, &value);
    fields_finish(f, at);
    return value;
}

// Takes a decimal number off the end of the line, with the blanks before it.
static inline uint64_t fields_last_count(struct fields *f) {
    const char *start = f->end;
    uint64_t value = 0;
    f->failed |=
        !scan_last_digits(f->next, &start, &value) || start == f->next || !is_blank(start[-1]);
    for (f->end = start; f->end > f->next && is_blank(f->end[-1]);)
        f->end--;
    return value;
}

// The field's text, in place and not NUL-ended.
static inline const char *fields_word(struct fields *f, size_t *ret_length) {
    const char *start = f->next, *at = start;
    while (at < f->end && !is_blank(*at))
        at++;
    *ret_length = at - start;
    fields_finish(f, at);
    f->failed |= memchr(start, '\0', *ret_length) != NULL;
    return start;
}

// Whether the line was read well and wholly.
static inline bool fields_done(const struct fields *f) {
    return !f->failed && f->next == f->end;
}
