// One instrumented function's record. The data of a name in the function table is one or more:
//
//   u64 structural hash
//   u64 n (from version 2; before, the counters fill the rest), u64 counter[n]
//   u64 n, u64 bitmap byte[n]                                               (from version 11)
//   u32 size with these 8 bytes, u32 kinds, then for each kind              (from version 3)
//       u32 kind, u32 sites, u8 values[sites], zeros up to 8, {u64 value, u64 count} site by site
#pragma once

#include "core/cursor.h"
#include "core/error.h"

enum value_kind { VALUE_CALL_TARGET, VALUE_MEMORY_SIZE, VALUE_VTABLE, VALUE_KIND_END };

struct value_count {
    uint64_t value, count;
};

struct value_site {
    size_t size;
    struct value_count *values; // Largest count first.
};

typedef struct counters {
    GRefString *name;
    uint64_t hash;
    size_t count, bitmap_size, site_count[VALUE_KIND_END];
    uint64_t *counts;
    uint8_t *bitmap; // MC/DC coverage.
    struct value_site *sites[VALUE_KIND_END];
} counters;

fdotap_error *counters_decode(struct cursor *c, uint32_t version, GRefString *name, counters **ret);
void counters_encode(const counters *record, uint32_t version, GString *out);
void counters_free(counters *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(counters, counters_free)

// Orders an array of pointers by name, then by hash.
int counters_compare(const void *a, const void *b);

// Whether the first counter only says "hot" or "warm", and the others nothing.
bool counters_is_marker(const counters *record);

bool counters_is_context_sensitive(const counters *record);

// What went wrong in a merge, or-ed. The part that does not fit is left out.
enum { COUNTERS_OVERFLOW = 1 << 0, COUNTERS_MISFIT = 1 << 1 };

unsigned counters_scale(counters *record, uint64_t weight);

// Reorders the values of `from`.
unsigned counters_add(counters *into, counters *from, uint64_t weight);
