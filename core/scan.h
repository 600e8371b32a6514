// The one scanner of numbers in text. strtoull would also take blanks and a sign, hides an
// overflow, needs a NUL, and is slow.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Reads digits of base 10 or 16 up to `end`, which is NULL for NUL-ended text, and advances `*text`
// past them. False, with nothing changed, if there are none or the number is too large.
static inline bool scan_digits(const char **text, const char *end, unsigned base, uint64_t *ret) {
    // clang-format off
    static const uint8_t value_plus_one[256] = {
        ['0'] = 1, 2, 3, 4, 5, 6, 7, 8, 9, 10,
        ['A'] = 11, 12, 13, 14, 15, 16,
        ['a'] = 11, 12, 13, 14, 15, 16};
    // clang-format on
    const char *next = *text;
    uint64_t value = 0;
    for (; next != end; next++) {
        unsigned digit = value_plus_one[(uint8_t)*next] - 1U;
        if (digit >= base)
            break;
        // Asked only of long numbers, because asking takes as long as the rest.
        if (G_UNLIKELY(value >> 59) && value > (UINT64_MAX - digit) / base)
            return false;
        value = value * base + digit;
    }
    if (next == *text)
        return false;
    *text = next;
    *ret = value;
    return true;
}

// The same for the decimal digits at the end of a text, in one pass. `*end` goes back to the first.
static inline bool scan_last_digits(const char *start, const char **end, uint64_t *ret) {
    enum { SAFE_DIGITS = 19 };
    const char *first = *end;
    uint64_t value = 0;
    for (uint64_t unit = 1; first > start && (unsigned)(first[-1] - '0') <= 9; unit *= 10) {
        first--;
        value += unit * (*first - '0');
    }
    const char *again = first;
    if (first == *end || (*end - first > SAFE_DIGITS && !scan_digits(&again, *end, 10, &value)))
        return false;
    *end = first;
    *ret = value;
    return true;
}
