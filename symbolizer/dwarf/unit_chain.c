#include "symbolizer/dwarf/unit_chain.h"

#include "core/cursor.h"

#include <dwarf.h>

#define MIN_HEADER_SIZE 11
#define CONVINCING_RUN 3 // So many headers in a row do not occur by chance.

// The end of the unit at `pos`, or 0 if no sound header is there.
static size_t unit_end(const uint8_t *section, size_t size, size_t pos) {
    struct cursor c = cursor_over(section, size);
    cursor_seek(&c, pos);
    uint64_t length = cursor_le32(&c);
    size_t offset_size = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
    struct cursor unit = cursor_slice(&c, offset_size == 8 ? cursor_le64(&c) : length);
    unsigned version = cursor_le16(&unit);
    unsigned type = version == 5 ? cursor_u8(&unit) : DW_UT_compile;
    if (version != 5)
        cursor_bytes(&unit, offset_size);
    unsigned address_size = cursor_u8(&unit);
    bool is_sound = version >= 2 && version <= 5 && type >= DW_UT_compile &&
                    type <= DW_UT_split_type && (address_size == 4 || address_size == 8);
    return is_sound ? c.pos : 0;
}

bool unit_chain_is_whole(const uint8_t *section, size_t size) {
    for (size_t pos = 0; pos < size;)
        if (!(pos = unit_end(section, size, pos)))
            return false;
    return true;
}

// The first offset from `from` on where the chain goes on, or `size`.
static size_t find_run(const uint8_t *section, size_t size, size_t from) {
    for (; from < size; from++) {
        size_t pos = from;
        int run = 0;
        while (run < CONVINCING_RUN && pos < size && (pos = unit_end(section, size, pos)))
            run++;
        if (run == CONVINCING_RUN || pos == size)
            return from;
    }
    return size;
}

static void set_unit_end(uint8_t *section, size_t pos, size_t end) {
    uint32_t length = GUINT32_TO_LE(MIN(end - pos - 4, DWARF3_LENGTH_MIN_ESCAPE_CODE - 1));
    memcpy(section + pos, &length, sizeof length);
}

void unit_chain_mend(uint8_t *section, size_t size) {
    size_t resume =
        0; // Where the chain is known to go on; kept, so that no byte is searched twice.
    for (size_t pos = 0; size - pos >= MIN_HEADER_SIZE;) {
        size_t end = unit_end(section, size, pos);
        if (end != size && (!end || !unit_end(section, size, end))) {
            // Either this length is wrong or the next header is. The search tells which.
            if (resume < pos + MIN_HEADER_SIZE)
                resume = find_run(section, size, pos + MIN_HEADER_SIZE);
            if (!end || resume < end) {
                end = resume;
                set_unit_end(section, pos, end);
            }
        }
        pos = end;
    }
}
