// Text as users save it, and names as terminals and JSON need them.
#pragma once

#include "core/error.h"

#include <jansson.h>

// Yields the lines of a text without their ends (LF or CRLF), trailing blanks or a byte-order mark,
// and leaves out blank lines. Leading blanks stay, because some formats nest by them.
struct lines {
    const char *next, *end;
    size_t number; // Of the line last returned, from 1.
};

struct lines lines_over(const void *data, size_t size);

// The line is not NUL-ended.
bool lines_next(struct lines *lines, const char **ret_line, size_t *ret_length);

// A copy of an untrusted name with control characters and invalid UTF-8 written as escapes.
char *text_printable(const char *text);

// A JSON string for any bytes.
json_t *text_to_json(const char *text);

// A JSON integer for any count. JSON's integers are signed, so the largest ones are capped.
static inline json_t *count_to_json(uint64_t count) {
    return json_integer((json_int_t)MIN(count, (uint64_t)INT64_MAX));
}
