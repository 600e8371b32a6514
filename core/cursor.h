// A checked reader of untrusted bytes. It fails once and stays failed: reads then give 0 or NULL
// and `pos` stays at the first bad read. Read a whole record, then test `failed`.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *data;
    size_t size, pos;
    bool failed;
};

static inline struct cursor cursor_over(const void *data, size_t size) {
    return (struct cursor){.data = data ? data : (const void *)"", .size = size};
}

static inline size_t cursor_left(const struct cursor *c) {
    return c->failed ? 0 : c->size - c->pos;
}

// Whether `count` items of `item_size` bytes can still follow. Ask before allocating or looping.
static inline bool cursor_expect(struct cursor *c, uint64_t count, size_t item_size) {
    uint64_t size;
    c->failed |= __builtin_mul_overflow(count, item_size, &size) || size > c->size - c->pos;
    return !c->failed;
}

// Steps over `count` items and returns where they start, which may be unaligned.
static inline const void *cursor_array(struct cursor *c, uint64_t count, size_t item_size) {
    if (!cursor_expect(c, count, item_size))
        return NULL;
    const uint8_t *start = c->data + c->pos;
    c->pos += count * item_size;
    return start;
}

static inline const void *cursor_bytes(struct cursor *c, uint64_t size) {
    return cursor_array(c, size, 1);
}

static inline void cursor_seek(struct cursor *c, uint64_t pos) {
    c->failed |= pos > c->size;
    if (!c->failed)
        c->pos = pos;
}

// Takes the next `size` bytes as a cursor of their own, which is failed if they are not there.
static inline struct cursor cursor_slice(struct cursor *c, uint64_t size) {
    const void *start = cursor_bytes(c, size);
    struct cursor slice = cursor_over(start, start ? size : 0);
    slice.failed = c->failed;
    return slice;
}

// A little-endian number of 1 to 8 bytes.
static inline uint64_t cursor_le(struct cursor *c, size_t size) {
    uint64_t value = 0;
    const void *start = cursor_bytes(c, size);
    if (start)
        memcpy(&value, start, size);
    return GUINT64_FROM_LE(value);
}

static inline uint8_t cursor_u8(struct cursor *c) {
    return cursor_le(c, 1);
}

static inline uint16_t cursor_le16(struct cursor *c) {
    return cursor_le(c, 2);
}

static inline uint32_t cursor_le32(struct cursor *c) {
    return cursor_le(c, 4);
}

static inline uint64_t cursor_le64(struct cursor *c) {
    return cursor_le(c, 8);
}

static inline uint64_t cursor_leb(struct cursor *c, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint8_t byte = cursor_u8(c);
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte & 0x80)
            continue;
        if (is_signed && (byte & 0x40) && shift < 57)
            value |= UINT64_MAX << (shift + 7);
        return c->failed ? 0 : value;
    }
    c->failed = true;
    return 0;
}

static inline uint64_t cursor_uleb(struct cursor *c) {
    return cursor_leb(c, false);
}

static inline int64_t cursor_sleb(struct cursor *c) {
    return (int64_t)cursor_leb(c, true);
}

// The value that put_difference wrote with the same `base`.
static inline uint64_t cursor_difference(struct cursor *c, uint64_t base) {
    uint64_t step = cursor_uleb(c);
    return base + (step >> 1 ^ -(step & 1));
}

// A NUL-ended string, in place.
static inline const char *cursor_string(struct cursor *c) {
    return cursor_bytes(c, strnlen((const char *)c->data + c->pos, cursor_left(c)) + 1);
}
