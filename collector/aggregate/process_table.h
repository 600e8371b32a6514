// The processes of a recording and what each has mapped, as of the last event taken.
#pragma once

#include "collector/aggregate/mapped_files.h"

typedef struct process_table process_table;

// `files` is borrowed, and must outlive the result.
process_table *process_table_new(mapped_files *files, bool is_live);
void process_table_free(process_table *table);

// Takes mappings, forks, names, exits and snapshots, and learns of threads from samples. True if
// the event ended its process's last thread, or is a snapshot that shows another program.
bool process_table_update(process_table *table, const struct event *event);

// Drops live processes that are gone although their exit was never reported. Calls that follow
// each other closely do nothing.
void process_table_sweep(process_table *table);

// Adds the binaries (struct recorded_binary) that any process has mapped.
void process_table_list_binaries(const process_table *table, GHashTable *set);

// Addresses `start` to `start + size` are code of `binary`, from file offset `offset`.
struct mapped_code {
    uint64_t start, size, offset;
    struct recorded_binary *binary;
};

// The range that holds an address, or NULL. Valid until the next update.
const struct mapped_code *process_table_find_code(process_table *table, uint32_t pid,
                                                  uint64_t address);

// The same for unwinding, with the files, and with the code that has none. Valid as long.
struct process_code {
    struct code_map map;
    const struct address_space *space; // NULL if the process is unknown.
    mapped_files *files;
};
struct process_code process_table_code(process_table *table, uint32_t pid);

struct location {
    struct recorded_binary *binary; // Lives while it is listed as in use, or has counts.
    uint64_t offset;
};

// False outside all binaries.
bool process_table_locate(process_table *table, uint32_t pid, uint64_t address,
                          struct location *ret);

// Whether the address is in code that the filter left out.
bool process_table_is_excluded(process_table *table, uint32_t pid, uint64_t address);

// `*ret` is set for REGION_STATIC alone, whichever binary it is; its offset is as ACCESS_DATA wants
// it. Heap and stack are known only from data mappings, so sources of accesses must report those.
enum data_region process_table_locate_data(process_table *table, uint32_t pid, uint64_t address,
                                           struct location *ret);
