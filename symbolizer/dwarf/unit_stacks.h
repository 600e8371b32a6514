// One unit's share of a batch: a walk of its entries, which makes the scopes, and a run of its line
// program. Each address has one owning unit, so threads write to different locations.
#pragma once

#include "core/sorted.h"
#include "symbolizer/dwarf/unit_index.h"

#define NO_OWNER UINT32_MAX

struct batch {
    const unit_index *index;
    const uint64_t *addresses;
    const uint32_t *owners; // For each address, the number of its unit.
    struct source_location *locations;
    bool *has_row;
    size_t count;
    unsigned flags;
};

// The number of the first address that is not below `address`, among those from `low` to `high`.
static inline size_t batch_search(const struct batch *batch, size_t low, size_t high,
                                  uint64_t address) {
    return low + COUNT_BELOW(batch->addresses + low, high - low, , address);
}

struct unit_task {
    uint32_t unit;
    size_t first, end, count; // It owns `count` of the addresses from `first` to `end`.

    GPtrArray *scopes;          // Owned. Callers come before their callees.
    GPtrArray *functions;       // Owned, with the openings.
    GArray *statements;         // struct source_statement, or NULL if none are wanted.
    fdotap_error *error;        // From unit_open.
    struct dwarf_damage damage; // A damaged unit yields nothing.
    const char *name, *producer;
    bool lacks_decl_lines;
};

// File names go into `strings`.
void unit_task_run(struct unit_task *task, const struct batch *batch, dwarf_reader *reader,
                   GStringChunk *strings);
