// One ELF symbol table as it is in the file, with checked names. Most callers want the sorted index
// in symbols.h instead.
#pragma once

#include "core/elf_file.h"

typedef struct symbol_table {
    Elf_Data *entries, *section_indexes;
    size_t count;
    const char *strings; // The last byte is NUL.
    size_t strings_size;
    GArray *sections; // GElf_Shdr, by index.
} symbol_table;

struct table_symbol {
    const char *name; // In the file's memory. Never NULL.
    uint64_t address, size;
    const GElf_Shdr *section; // NULL if the symbol is undefined or absolute.
    uint8_t type, binding;    // STT_ and STB_.
    bool is_absolute;
};

// `type` is SHT_SYMTAB or SHT_DYNSYM. Without a readable table of that type, the count is 0.
symbol_table symbol_table_open(Elf *elf, uint32_t type);
void symbol_table_deinit(symbol_table *table);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(symbol_table, symbol_table_deinit)

// An index beyond the table gives a nameless, undefined symbol.
struct table_symbol symbol_table_get(const symbol_table *table, size_t index);

// For a GHashTable of names. Mangled ones are long, and g_str_hash takes a byte at a time.
unsigned symbol_name_hash(const void *name);
