// The MemProf section of an indexed profile. Versions 2 to 4 are read, 3 and 4 written.
//
//   version 2   u64 2, offsets of: record index, frame items, frame index, stack items, stack index
//               schema, record table, frame table, stack table
//   version 3   u64 3, offsets of: stack array, record items, record index
//               schema, frame array, stack array, record table
//   version 4   as 3, with one more offset, a summary before the schema, and static data at the end
//
//   schema      u64 n, u64 field[n]: what each MemInfoBlock holds, packed, in this order
//   summary     u32 n, u64 field[n]
//   frame       u64 function id, u32 line offset, u32 column, u8 is inline
//   stack array u32 words. A stack's id is the index of its depth, and that many frame indexes
//               follow, leaf first. A word of -k says that they go on k words further.
//   record      u64 n, n x {stack id, MemInfoBlock},
//               u64 n, n x {stack id, in 4: u64 n, u64 callee[n]}
//   static data u64 strings, u64 cold symbols, a name blob of both, u64 n, u64 cold literal[n],
//               u64 n, n x {u64 string or literal, u8 is literal, u64 accesses,
//                           u64 n, n x {u64 file's string, u32 line}}
#pragma once

#include "writer/indexed/memprof_model.h"
#include "writer/indexed/table.h"

enum {
    MEMPROF_VERSION_OLDEST = 2,
    MEMPROF_VERSION_ARRAYS = 3,
    MEMPROF_VERSION_STATIC_DATA = 4,
    MEMPROF_VERSION_LATEST = 4,
};

#define MEMPROF_FRAME_SIZE 17

struct memprof_section {
    uint32_t version;
    uint32_t schema;
    uint8_t fields[MEMPROF_FIELD_END]; // The schema in the file's order, ended by 0.
    uint64_t summary[MEMPROF_SUMMARY_END];
    struct table records;
    struct table frame_table, stack_table;  // Version 2.
    struct cursor frame_array, stack_array; // Later ones.
    struct cursor static_data;              // Without data if there is none.
};

// `file` is the whole file, at the start of the section.
fdotap_error *memprof_section_open(struct cursor file, struct memprof_section *ret);

// Reads everything or, given a function's name, only its record, through the hash table.
fdotap_error *memprof_section_load(const struct memprof_section *section, const char *function,
                                   memprof **ret);

// Appends the section to a file.
fdotap_error *memprof_section_write(const memprof *profile, uint32_t version, GString *out);
