// llvm-bolt's profile, in memory and as text. A place is a kind, a name and an offset in hex:
//
//   no_lbr cycles:u:            optional: samples follow instead of branches, of these events
//   boltedcollection            optional: offsets were translated from an optimized binary
//   1 main 8 1 puts@PLT 0 2 90  branch: source, target, mispredicts, count
//   0 [unknown] 0 1 main 18 0 9 kind 0 is outside any function
//   1 main 11 42                sample: place, count
//   4 main 11 4 table 8 7       memory, always last, with 3 added to each kind: load, data, count
//
// A backslash precedes each space and backslash in a name.
#pragma once

#include "core/count_table.h"
#include "core/error.h"

#include <stdio.h>

#define FDATA_UNKNOWN 0 // The name of places outside any function.
#define FDATA_UNKNOWN_TEXT "[unknown]"

enum fdata_kind { FDATA_BRANCH, FDATA_SAMPLE, FDATA_MEMORY };

struct fdata_place {
    uint64_t offset;
    uint32_t name; // From fdata_name.
};

struct fdata_record {
    enum fdata_kind kind;
    struct fdata_place from, to; // A sample has no `to`.
    uint64_t count, mispredicts;
};

typedef struct fdata {
    bool is_sampled, is_translated;
    GTree *events;    // Their names, as keys.
    GPtrArray *names; // By number.
    GHashTable *numbers;
    struct count_table counts;
} fdata;

fdata *fdata_new(void);
void fdata_free(fdata *profile);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(fdata, fdata_free)

// The number of a name, which is copied if it is new.
uint32_t fdata_name(fdata *profile, const char *name);

// Adds records (struct fdata_record) to those with the same places.
void fdata_add(fdata *profile, const GArray *records);

// Adds the records and the events of another profile.
void fdata_merge(fdata *into, const fdata *from);

// All records (struct fdata_record), in perf2bolt's order: memory records last, and else by owner.
GArray *fdata_records(const fdata *profile);

// The function that a record is listed under: its source, or its target if that is unknown.
static inline uint32_t fdata_owner(const struct fdata_record *record) {
    return record->from.name == FDATA_UNKNOWN ? record->to.name : record->from.name;
}

void fdata_write(const fdata *profile, FILE *out);
