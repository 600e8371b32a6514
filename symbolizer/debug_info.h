// A binary's debug information, wherever its user keeps it. Opening finds the files; DWARF is read
// only when asked for, and only the units that are asked about. A missing companion file would
// leave holes in a profile, so everything here checks and says what it lacks. A handle belongs to
// one thread at a time.
#pragma once

#include "core/elf_file.h"

typedef struct debug_info debug_info;

// Each may be NULL.
struct debug_search {
    const char *directories; // Colon-separated; searched before /usr/lib/debug.
    const char *file;        // The debug file itself. It must belong to the binary.
    const char *package;     // The .dwp file.
};

// Borrows `binary`, which must outlive the handle. `search` may be NULL. A binary without debug
// information is no error here, since its symbols may still serve.
fdotap_error *debug_info_open(elf_file *binary, const struct debug_search *search,
                              debug_info **ret);
void debug_info_free(debug_info *info);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(debug_info, debug_info_free)

const elf_file *debug_info_binary(const debug_info *info);

// The file to read symbols from: the first that has a .symtab of the binary, its debug file and its
// MiniDebugInfo, or else the binary. Code bytes always come from the binary. Borrowed.
elf_file *debug_info_symbol_file(debug_info *info);

// NULL if there is DWARF that can be read. Else the error names the file and the flag that fixes
// it.
fdotap_error *debug_info_require(debug_info *info);

// What the units' first entries tell, without reading the rest.
struct debug_summary {
    char *path;           // The file that holds the DWARF, or NULL if there is none.
    GPtrArray *producers; // DW_AT_producer strings, each once, those of the most units first.
    size_t units;         // Compilation units.
    size_t split_units;
    size_t units_without_decl_lines; // As `clang -gline-tables-only` alone makes them.
    fdotap_error *problem; // The first thing that would spoil a source profile, or NULL. Owned.
};

void debug_info_summarize(debug_info *info, struct debug_summary *ret);
void debug_summary_deinit(struct debug_summary *summary);
