// The cursor's counterpart: appending numbers to a buffer. A GString holds the bytes, because its
// length is not limited to 32 bits.
#pragma once

#include <glib.h>
#include <stdint.h>
#include <string.h>

static inline void put_bytes(GString *out, const void *data, size_t size) {
    if (size)
        g_string_append_len(out, data, size);
}

// A little-endian number of 1 to 8 bytes.
static inline void put_le(GString *out, uint64_t value, size_t size) {
    value = GUINT64_TO_LE(value);
    put_bytes(out, &value, size);
}

static inline void put_le32(GString *out, uint32_t value) {
    put_le(out, value, 4);
}

static inline void put_le64(GString *out, uint64_t value) {
    put_le(out, value, 8);
}

static inline void put_uleb(GString *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7)
        g_string_append_c(out, (char)(value | 0x80));
    g_string_append_c(out, (char)value);
}

// The step from `base` to `value` in zigzag form, which keeps a small step back short too.
static inline void put_difference(GString *out, uint64_t value, uint64_t base) {
    uint64_t step = value - base;
    put_uleb(out, step << 1 ^ -(step >> 63));
}

// A string with its NUL.
static inline void put_string(GString *out, const char *text) {
    put_bytes(out, text, strlen(text) + 1);
}

// Zeros, up to a multiple of `alignment`.
static inline void put_padding(GString *out, size_t alignment) {
    while (out->len % alignment)
        g_string_append_c(out, 0);
}

// Fills in a number whose place was reserved earlier.
static inline void patch_le(GString *out, size_t pos, uint64_t value, size_t size) {
    value = GUINT64_TO_LE(value);
    memcpy(out->str + pos, &value, size);
}
