// How many addresses of static data a recording keeps for one access site. A site with more than
// half as many rows may have had neighbours merged, so it may have touched what lies between them.
#pragma once

#include "core/recording.h"

static inline size_t access_address_limit(uint64_t site) {
    return site == ADDRESS_OUTSIDE ? 1024 : 32; // The first stands for all of other binaries' code.
}
