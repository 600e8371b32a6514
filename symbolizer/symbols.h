// The functions and data objects of a binary, sorted by link-time address. Symbols that share an
// address are aliases of one entry. An entry without a size reaches to the next one or to the end
// of its section, except in .dynsym, whose gaps hide other functions. Padding belongs to nobody.
//
// Names stay mangled and point into the ELF files, which must outlive the index.
#pragma once

#include "core/elf_file.h"

struct symbol_alias {
    const char *name; // May end in @VERSION or @@VERSION.
    uint64_t address, size;
    uint32_t room;   // Bytes to the end of its section, if it may be extended; capped.
    uint8_t binding; // STB_.
    bool is_plt;
};

struct symbol {
    uint64_t address, size;
    const char *name;                   // That of the first alias. A stub's is "puts@plt".
    const struct symbol_alias *aliases; // Sized first, then global, weak, local, then by name.
    uint32_t alias_count;               // At least 1.
    uint32_t outer;                     // Private: 1 + the index of the symbol around this one.
    bool is_plt;
};

typedef struct symbols symbols;

// Reads the .symtab of `binary`. If that is stripped, reads its .dynsym and the .symtab of
// `companion`, a separate debug file, which may be NULL. `binary` may itself be a debug file, and
// then has no stubs. A stripped Go program still gives its Go functions.
// Any other file without symbols gives an empty index.
symbols *symbols_load(const elf_file *binary, Elf *companion);
void symbols_free(symbols *index);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(symbols, symbols_free)

// False if only the exported symbols were found.
bool symbols_are_complete(const symbols *index);

// All functions and stubs by address. Lookups return pointers into this array.
const struct symbol *symbols_functions(const symbols *index, size_t *ret_count);

// The innermost function or stub that covers the address, or NULL.
const struct symbol *symbols_function_at(const symbols *index, uint64_t address);

// The function with an alias of that name, or NULL. Of several, the lowest. The first call builds a
// table, so it must not race with another.
const struct symbol *symbols_function_named(symbols *index, const char *name);

// All data objects by address. The first call reads them, so it must not race with another.
const struct symbol *symbols_data(symbols *index, size_t *ret_count);

// The one of them that covers the address, or NULL.
const struct symbol *symbols_data_at(symbols *index, uint64_t address);
