// An indexed profile, opened: the header and the small sections are checked and decoded, and the
// hash tables stay in the mapped file until they are asked. All numbers are little-endian.
//
//   header    u64 magic, version and flags, unused, hash type, then the offsets of the function
//             table's index, MemProf (from version 8), binary ids (9), traces (10), vtables (12)
//   summary   (from 4; twice if context-sensitive) u64 fields, u64 cutoffs, the fields,
//             {u64 cutoff, u64 least count, u64 counters} for each cutoff
//   function table, then the MemProf section
//   ids       u64 size, then {u64 length, id, zeros up to 8} each
//   vtables   a name blob
//   traces    u64 n, u64 traces ever seen, n x {u64 weight, u64 length, u64 name hash[length]}
#pragma once

#include <fdotap/indexed.h>

#include "writer/indexed/counters.h"
#include "writer/indexed/memprof_file.h"

#define INDEXED_MAGIC UINT64_C(0x8169666f72706cff)

// The first container version that has each part.
enum {
    INDEXED_VERSION_SUMMARY = 4,
    INDEXED_VERSION_MEMPROF = 8,
    INDEXED_VERSION_BINARY_IDS = 9,
    INDEXED_VERSION_TRACES = 10,
    INDEXED_VERSION_VTABLES = 12,
    INDEXED_VERSION_LATEST = 13,
};

// The upper half of the version word.
#define INDEXED_LOOP_ENTRIES (1u << 23)
#define INDEXED_IR_LEVEL (1u << 24)
#define INDEXED_CONTEXT_SENSITIVE (1u << 25)
#define INDEXED_ENTRY_FIRST (1u << 26)
#define INDEXED_DEBUG_CORRELATED (1u << 27)
#define INDEXED_BYTE_COVERAGE (1u << 28)
#define INDEXED_ENTRY_ONLY (1u << 29)
#define INDEXED_MEMPROF (1u << 30)
#define INDEXED_TRACES (1u << 31)

enum summary_field {
    SUMMARY_FUNCTIONS,
    SUMMARY_COUNTERS,
    SUMMARY_MAX_FUNCTION_COUNT,
    SUMMARY_MAX_COUNT,
    SUMMARY_MAX_INTERNAL_COUNT,
    SUMMARY_TOTAL_COUNT,
    SUMMARY_FIELD_END,
};

void summary_add(uint64_t summary[SUMMARY_FIELD_END], const counters *record);

// The functions of one run, in the order of their first execution.
struct temporal_trace {
    uint64_t weight;
    struct cursor name_hashes;
};

struct fdotap_indexed {
    GBytes *contents;
    char *name; // For the messages of the public functions; else NULL.
    uint32_t version, flags;
    uint64_t summary[SUMMARY_FIELD_END];
    struct table functions;
    struct memprof_section memprof; // Its version is 0 if there is none.
    GPtrArray *binary_ids;          // Hexadecimal.
    GPtrArray *vtable_names;
    GArray *traces; // struct temporal_trace.
    uint64_t traces_seen;
};
G_DEFINE_AUTOPTR_CLEANUP_FUNC(fdotap_indexed, fdotap_indexed_free)

// Also true for LLVM's raw profiles, which indexed_read refuses with the command that converts
// them.
bool indexed_recognizes(const uint8_t *head, size_t size);

fdotap_error *indexed_read(GBytes *contents, fdotap_indexed **ret);

// May keep the record by setting `*record` to NULL. Returns whether to go on.
typedef bool indexed_visit_fn(counters **record, void *context);

// Visits the records of one name, found through the hash table, or of all if `name` is NULL.
fdotap_error *indexed_visit(const fdotap_indexed *profile, const char *name,
                            indexed_visit_fn *visit, void *context);

// The same records as an array of counters, sorted.
fdotap_error *indexed_load(const fdotap_indexed *profile, const char *name, GPtrArray **ret);

fdotap_error *indexed_unknown_function(const char *name);
