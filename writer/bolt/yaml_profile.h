// llvm-bolt's profile as YAML. It counts by llvm-bolt's own block numbers, and hashes tell whether
// a function or a block has changed:
//
//   header: { profile-version: 1, binary-name: app, profile-flags: [ lbr ], ... }
//   functions:
//     - { name: main, fid: 1, hash: 0x2f, exec: 1, nblocks: 3, blocks: [
//         { bid: 0, insns: 4, hash: 0x9a,
//           calls: [ { off: 0x5, fid: 2, cnt: 9 } ], succ: [ { bid: 1, cnt: 9, mis: 2 } ] } ] }
//
// A table describes the four kinds of item, and reading, adding and writing all follow it.
#pragma once

#include "core/array.h"
#include "core/error.h"

#include <stdio.h>

enum yaml_role {
    YAML_KEY,   // Tells an item from its siblings.
    YAML_SHAPE, // Is the same in all profiles of one build.
    YAML_COUNT,
};

struct yaml_field {
    const char *name;
    enum yaml_role role;
    bool is_optional; // It is left out if it is 0.
    bool is_hex;
};

enum { YAML_MAX_FIELDS = 5, YAML_MAX_LISTS = 2 };

struct yaml_kind {
    const char *list_name;
    struct yaml_field fields[YAML_MAX_FIELDS + 1];     // Up to one without a name.
    const struct yaml_kind *lists[YAML_MAX_LISTS + 1]; // Likewise.
};

extern const struct yaml_kind yaml_functions, yaml_blocks, yaml_calls, yaml_successors;

// The places of some fields and lists in those tables.
enum { YAML_FUNCTION_ID = 0, YAML_FUNCTION_EXEC = 2, YAML_FUNCTION_BLOCKS = 0 };
enum { YAML_BLOCK_ID, YAML_BLOCK_EVENTS = 4, YAML_BLOCK_CALLS = 0, YAML_BLOCK_SUCCESSORS = 1 };
enum { YAML_CALL_OFFSET, YAML_CALL_FUNCTION, YAML_CALL_ENTRY, YAML_CALL_COUNT };
enum { YAML_SUCCESSOR_BLOCK, YAML_SUCCESSOR_COUNT };

struct yaml_item {
    char *name; // Only functions have one.
    uint64_t values[YAML_MAX_FIELDS];
    union yaml_items *lists[YAML_MAX_LISTS]; // Sorted by their keys. NULL if empty.
};
DEFINE_ARRAY(yaml_items, struct yaml_item);

// A new list, which frees what its items own.
yaml_items *yaml_list_new(void);

enum yaml_header {
    YAML_VERSION,
    YAML_BINARY_NAME,
    YAML_BUILD_ID,
    YAML_FLAGS, // A list in the file. Here, blanks separate its words.
    YAML_ORIGIN,
    YAML_EVENTS,
    YAML_DFS_ORDER,
    YAML_HASH_FUNCTION,
    YAML_HEADER_COUNT,
};
extern const char *const yaml_header_names[YAML_HEADER_COUNT];

typedef struct yaml_profile {
    char *header[YAML_HEADER_COUNT]; // NULL where the file has none.
    yaml_items *functions;
} yaml_profile;

yaml_profile *yaml_profile_new(void);
void yaml_profile_free(yaml_profile *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(yaml_profile, yaml_profile_free)

// Sorts a list and all below it, and adds up the items that have one key.
void yaml_list_normalize(const struct yaml_kind *kind, yaml_items *list);

// Moves the counts of `other` into `sum`. An error, as for another build, changes neither.
fdotap_error *yaml_profile_absorb(yaml_profile *sum, yaml_profile *other);

// The text form.

bool yaml_profile_recognizes(const uint8_t *head, size_t size);

// Multiplies each count by `weight`.
fdotap_error *yaml_profile_parse(const void *text, size_t size, uint64_t weight,
                                 yaml_profile **ret);

void yaml_profile_write(const yaml_profile *profile, FILE *out);
