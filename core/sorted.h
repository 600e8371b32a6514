// The one search of arrays that are sorted by a number, such as an address.
//
// `field` selects an item's key, as in `.address`, and is empty for an array of numbers.
#pragma once

#include <stddef.h>

// NOLINTBEGIN(bugprone-macro-parentheses): `field` and `relation` are not expressions.
#define COUNT_WHILE(items, count, field, relation, value)                                          \
    ({                                                                                             \
        size_t search_low = 0, search_high = (count);                                              \
        while (search_low < search_high) {                                                         \
            size_t search_middle = search_low + (search_high - search_low) / 2;                    \
            if ((items)[search_middle] field relation(value))                                      \
                search_low = search_middle + 1;                                                    \
            else                                                                                   \
                search_high = search_middle;                                                       \
        }                                                                                          \
        search_low;                                                                                \
    })

// How many of `count` items have a key of at most `value`.
#define COUNT_UP_TO(items, count, field, value) COUNT_WHILE(items, count, field, <=, value)

// How many have a key below `value`. This is the index of the first that has not.
#define COUNT_BELOW(items, count, field, value) COUNT_WHILE(items, count, field, <, value)

// A pointer to the first item whose key is `value`, or NULL.
#define FIND_SORTED(items, count, field, value)                                                    \
    ({                                                                                             \
        size_t found_at = COUNT_BELOW(items, count, field, value);                                 \
        found_at < (count) && (items)[found_at] field == (value) ? &(items)[found_at] : NULL;      \
    })
// NOLINTEND(bugprone-macro-parentheses)
