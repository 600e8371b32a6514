// LLVM's name blob, which holds vtable names and the symbols of static data.
//
//   u64 size, then that many bytes of chunks, then zeros up to a multiple of 8
//   chunk: uleb plain size, uleb zlib size (0 if stored plain), the names joined by byte 1
#pragma once

#include "core/cursor.h"
#include "core/error.h"

// Whether a blob can hold this name.
bool names_can_hold(const char *name);

// Appends the blob's names to `names`, which owns them. `part` is for messages.
fdotap_error *names_read(struct cursor *c, const char *part, GPtrArray *names);

void names_write(const GPtrArray *names, GString *out);

// The keys of a table of strings in byte order, borrowed.
GPtrArray *names_sorted(GHashTable *table);
