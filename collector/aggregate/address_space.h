// One process's mappings. No event reports an unmap, so a new mapping replaces what it covers.
#pragma once

#include "collector/aggregate/process_table.h"
#include "core/array.h"

struct range {
    struct mapped_code span;
    struct mapped_file *file; // NULL for data, and for code that has no file or is excluded.
    bool is_code, is_program, is_excluded;
    enum data_region region; // Of data. REGION_STATIC means: part of the file with `path_hash`.
    unsigned path_hash;
};
DEFINE_ARRAY(range_array, struct range);

struct address_space {
    range_array *code, *data; // In order of address, never overlapping.
    bool has_program;         // Until then, the next file mapped is the executable.
};

void address_space_init(struct address_space *space);
void address_space_deinit(struct address_space *space);

// Empties it, and then copies `parent` unless that is NULL.
void address_space_reset(struct address_space *space, const struct address_space *parent);

void address_space_map(struct address_space *space, mapped_files *files, uint32_t pid,
                       const struct mapping_event *mapping, bool is_live);

const struct mapped_code *address_space_find_code(const struct address_space *space,
                                                  uint64_t address);
// Of code, also where it has no file.
const struct range *address_space_find_range(const struct address_space *space, uint64_t address);
bool address_space_is_excluded(const struct address_space *space, uint64_t address);
void address_space_list_binaries(const struct address_space *space, GHashTable *set);
enum data_region address_space_find_data(const struct address_space *space, uint64_t address,
                                         struct location *ret);
