#include "symbolizer/units.h"

#include "core/sorted.h"
#include "symbolizer/dwarf/unit_index.h"

uint32_t *units_of_addresses(debug_info *info, const uint64_t *addresses, size_t count) {
    uint32_t *units = g_new(uint32_t, count);
    for (size_t i = 0; i < count; i++)
        units[i] = NO_UNIT;
    unit_index *index;
    g_autoptr(fdotap_error) no_dwarf = debug_info_units(info, &index);
    for (size_t r = 0; !no_dwarf && r < index->ranges->count; r++) {
        struct unit_range range = index->ranges->items[r];
        size_t i = COUNT_BELOW(addresses, count, , range.start);
        for (; i < count && addresses[i] < range.end && units[i] == NO_UNIT; i++)
            units[i] = range.unit;
    }
    return units;
}
