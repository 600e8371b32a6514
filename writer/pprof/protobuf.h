// The fields of pprof's format, and the two kinds of protocol-buffer field that it uses.
#pragma once

#include "core/bytes.h"

// Field numbers of profile.proto.
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE };
enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_LIMIT,
    MAPPING_OFFSET,
    MAPPING_FILE,
    MAPPING_BUILD_ID,
    MAPPING_HAS_FUNCTIONS,
    MAPPING_HAS_FILES,
    MAPPING_HAS_LINES,
    MAPPING_HAS_INLINE_FRAMES,
};
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_ADDRESS, LOCATION_LINE };
enum { LINE_FUNCTION = 1, LINE_NUMBER, LINE_COLUMN };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_SYSTEM_NAME, FUNCTION_FILE, FUNCTION_START_LINE };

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
