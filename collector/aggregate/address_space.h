// One process's mappings. No event reports an unmap, so a new mapping replaces what it covers.
#pragma once

#include "collector/aggregate/process_table.h"

struct address_space {
    GArray *code, *data; // Of ranges in order of address, never overlapping.
    bool has_program;    // Until then, the next file mapped is the executable.
};

void address_space_init(struct address_space *space);
void address_space_deinit(struct address_space *space);

// Empties it, and then copies `parent` unless that is NULL.
void address_space_reset(struct address_space *space, const struct address_space *parent);

void address_space_map(struct address_space *space, mapped_files *files, uint32_t pid,
                       const struct mapping_event *mapping, bool is_live);

const struct mapped_code *address_space_find_code(const struct address_space *space,
                                                  uint64_t address);
bool address_space_is_excluded(const struct address_space *space, uint64_t address);
void address_space_list_binaries(const struct address_space *space, GHashTable *set);
enum data_region address_space_find_data(const struct address_space *space, uint64_t address,
                                         struct location *ret);
