// The blank-separated fields of a line of BOLT's text formats. Like a cursor, it fails once and
// stays failed.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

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
    for (; at < f->end; at++) {
        unsigned digit = *at <= '9' ? (unsigned)(*at - '0') : ((*at | ' ') - 'a') % 256U + 10;
        if (digit >= base)
            break;
        f->failed |= __builtin_mul_overflow(value, base, &value) ||
                     __builtin_add_overflow(value, digit, &value);
    }
    fields_finish(f, at);
    return value;
}

// The field's text, in place and not NUL-ended.
static inline const char *fields_word(struct fields *f, size_t *ret_length) {
    const char *start = f->next, *at = start;
    while (at < f->end && !is_blank(*at))
        at++;
    *ret_length = at - start;
    fields_finish(f, at);
    return start;
}

// Whether the line was read well and wholly.
static inline bool fields_done(const struct fields *f) {
    return !f->failed && f->next == f->end;
}
