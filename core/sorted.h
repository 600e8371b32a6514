// Searching arrays that are sorted by address, where bsearch finds only exact matches.
#pragma once

#include <stddef.h>

// How many of `count` items have a key of at most `value`. `field` selects the key, as in
// `.address`, and is empty for an array of numbers.
// NOLINTBEGIN(bugprone-macro-parentheses): `field` is not an expression.
#define COUNT_UP_TO(items, count, field, value)                                                    \
    ({                                                                                             \
        size_t search_low = 0, search_high = (count);                                              \
        while (search_low < search_high) {                                                         \
            size_t search_middle = search_low + (search_high - search_low) / 2;                    \
            if ((items)[search_middle] field <= (value))                                           \
                search_low = search_middle + 1;                                                    \
            else                                                                                   \
                search_high = search_middle;                                                       \
        }                                                                                          \
        search_low;                                                                                \
    })
// NOLINTEND(bugprone-macro-parentheses)
