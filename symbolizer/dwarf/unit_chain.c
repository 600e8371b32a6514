#include "symbolizer/dwarf/unit_chain.h"

#include "core/cursor.h"
#include "symbolizer/dwarf/page_trail.h"

#include <dwarf.h>

#define CONVINCING_RUN 3 // So many headers in a row do not occur by chance.

// A length to fill in, version 4, abbreviations at 0, 8-byte addresses, and no first entry.
static const uint8_t empty_unit[12] = {[4] = 4, [10] = 8};

// The end of the unit at `pos`, or 0 if no sound header is there.
static size_t unit_end(const struct unit_chain *chain, size_t pos) {
    struct cursor c = cursor_over(chain->data, chain->size);
    cursor_seek(&c, pos);
    uint64_t length = cursor_le32(&c);
    size_t offset_size = length == DWARF3_LENGTH_64_BIT ? 8 : 4;
    struct cursor unit = cursor_slice(&c, offset_size == 8 ? cursor_le64(&c) : length);
    unsigned version = cursor_le16(&unit), type = DW_UT_compile, address_size = 0;
    if (version == 5) {
        type = cursor_u8(&unit);
        address_size = cursor_u8(&unit);
    }
    uint64_t abbreviations = cursor_le(&unit, offset_size);
    if (version != 5)
        address_size = cursor_u8(&unit);
    bool is_sound = !unit.failed && version >= 2 && version <= 5 && type >= DW_UT_compile &&
                    type <= DW_UT_split_type && (address_size == 4 || address_size == 8) &&
                    abbreviations < chain->abbreviations_size;
    return is_sound ? c.pos : 0;
}

bool unit_chain_is_whole(const struct unit_chain *chain) {
    struct page_trail trail = {chain->file};
    size_t pos = 0;
    do {
        pos = unit_end(chain, pos);
        page_trail_move(&trail, pos);
    } while (pos && pos < chain->size);
    return pos == chain->size;
}

// The first offset from `from` on where the chain goes on, or its size.
static size_t find_run(const struct unit_chain *chain, size_t from) {
    for (; from < chain->size; from++) {
        size_t pos = from;
        for (int run = 1; (pos = unit_end(chain, pos)); run++)
            if (run == CONVINCING_RUN || pos == chain->size)
                return from;
    }
    return chain->size;
}

static void set_length(uint8_t *unit, size_t size) {
    uint32_t length = GUINT32_TO_LE(MIN(size - 4, DWARF3_LENGTH_MIN_ESCAPE_CODE - 1));
    memcpy(unit, &length, sizeof length);
}

void unit_chain_mend(const struct unit_chain *chain, uint8_t *data) {
    size_t resume = 0; // Where the chain goes on. It is kept, so that no byte is searched twice.
    for (size_t pos = 0, end; chain->size - pos >= sizeof empty_unit; pos = end) {
        end = unit_end(chain, pos);
        if (end == chain->size || (end && unit_end(chain, end)))
            continue;
        // Either this header is wrong or the next one is. The search tells which.
        if (resume < pos + sizeof empty_unit)
            resume = find_run(chain, pos + sizeof empty_unit);
        if (end && end <= resume)
            continue;
        end = resume;
        set_length(data + pos, end - pos);
        if (unit_end(chain, pos) != end)
            memcpy(data + pos + 4, empty_unit + 4, sizeof empty_unit - 4);
    }
}
