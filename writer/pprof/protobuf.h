// The two kinds of protocol-buffer field that pprof's format uses.
#pragma once

#include "core/bytes.h"

enum { WIRE_NUMBER = 0, WIRE_BYTES = 2 };

static inline void put_number_field(GString *out, unsigned field, uint64_t value) {
    put_uleb(out, field << 3 | WIRE_NUMBER);
    put_uleb(out, value);
}

static inline void put_bytes_field(GString *out, unsigned field, const void *data, size_t size) {
    put_uleb(out, field << 3 | WIRE_BYTES);
    put_uleb(out, size);
    put_bytes(out, data, size);
}

// Moves a finished message into a field of another, and leaves its buffer empty for the next.
static inline void put_message_field(GString *out, unsigned field, GString *message) {
    put_bytes_field(out, field, message->str, message->len);
    g_string_truncate(message, 0);
}
