// The hottest single instructions and data objects of a recording, as lists for the report.
#pragma once

#include "writer/binary_view.h"

#include <jansson.h>

// Each gives at most `limit` rows, hottest first.
json_t *hot_branches_to_json(const GPtrArray *views, size_t limit);
json_t *hot_loads_to_json(const GPtrArray *views, size_t limit);
json_t *hot_data_to_json(const GPtrArray *views, size_t limit);

// The accesses to static data, heap, stack and other memory.
json_t *data_regions_to_json(const GPtrArray *views);

// Addresses do not fit JSON's signed integers.
json_t *address_to_json(uint64_t address);
