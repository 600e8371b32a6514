// The processes of a recording and what each has mapped, as of the last event taken.
#pragma once

#include "collector/mapped_files.h"

typedef struct processes processes;

// `files` is borrowed, and must outlive the result.
processes *processes_new(mapped_files *files, bool is_live);
void processes_free(processes *table);

// Takes EVENT_MAPPING, EVENT_FORK, EVENT_NAME and EVENT_EXIT, and learns of threads from
// EVENT_SAMPLE. True if the event ended its process's last thread.
bool processes_update(processes *table, const struct event *event);

// Drops live processes that are gone although their exit was never reported.
void processes_sweep(processes *table);

// The name of a process's main thread, or NULL.
const char *processes_name(processes *table, uint32_t pid);

// Addresses `start` to `start + size` are code of `binary`, from file offset `offset`.
struct mapped_code {
    uint64_t start, size, offset;
    struct recorded_binary *binary;
};

// The range that holds an address, or NULL. Valid until the next update.
const struct mapped_code *processes_find_code(processes *table, uint32_t pid, uint64_t address);

struct location {
    struct recorded_binary *binary; // Lives as long as the aggregator.
    uint64_t offset;
};

// False outside all binaries.
bool processes_locate(processes *table, uint32_t pid, uint64_t address, struct location *ret);

// `*ret` is set for REGION_STATIC alone, whichever binary it is; its offset is as ACCESS_DATA wants
// it. Heap and stack are known only from data mappings, so sources of accesses must report those.
enum data_region processes_locate_data(processes *table, uint32_t pid, uint64_t address,
                                       struct location *ret);
