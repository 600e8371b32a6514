// Which compilation unit an address belongs to, even where the unit does not describe its function.
#pragma once

#include "symbolizer/debug_info.h"

#define NO_UNIT UINT32_MAX

// For ascending addresses: a number for the unit of each, or NO_UNIT. The caller frees the array.
uint32_t *units_of_addresses(debug_info *info, const uint64_t *addresses, size_t count);
