#include "symbolizer/symbol_table.h"

#include <string.h>
#include <xxhash.h>

static void read_strings(symbol_table *table, Elf *elf, size_t section) {
    Elf_Data *data = elf_getdata(elf_getscn(elf, section), NULL);
    const char *last = data && data->d_buf ? memrchr(data->d_buf, 0, data->d_size) : NULL;
    if (last) {
        table->strings = data->d_buf;
        table->strings_size = last + 1 - table->strings;
    }
}

symbol_table symbol_table_open(Elf *elf, uint32_t type) {
    symbol_table table = {.sections = g_array_new(false, true, sizeof(GElf_Shdr))};
    g_array_set_size(table.sections, 1);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header = {0};
        gelf_getshdr(section, &header);
        g_array_append_val(table.sections, header);
        if (header.sh_type == SHT_SYMTAB_SHNDX && type == SHT_SYMTAB)
            table.section_indexes = elf_getdata(section, NULL);
        if (header.sh_type != type || table.entries)
            continue;
        table.entries = elf_getdata(section, NULL);
        read_strings(&table, elf, header.sh_link);
    }
    if (table.entries && table.entries->d_buf && table.strings)
        table.count = table.entries->d_size / gelf_fsize(elf, ELF_T_SYM, 1, EV_CURRENT);
    table.count = MIN(table.count, INT_MAX);
    return table;
}

void symbol_table_deinit(symbol_table *table) {
    g_clear_pointer(&table->sections, g_array_unref);
}

struct table_symbol symbol_table_get(const symbol_table *table, size_t index) {
    GElf_Sym raw;
    Elf32_Word section = 0;
    if (index >= table->count ||
        !gelf_getsymshndx(table->entries, table->section_indexes, (int)index, &raw, &section))
        return (struct table_symbol){.name = ""};
    if (raw.st_shndx != SHN_XINDEX)
        section = raw.st_shndx < SHN_LORESERVE ? raw.st_shndx : 0;
    bool has_section = section && section < table->sections->len;
    return (struct table_symbol){
        .name = raw.st_name < table->strings_size ? table->strings + raw.st_name : "",
        .address = raw.st_value,
        .size = raw.st_size,
        .section = has_section ? &g_array_index(table->sections, GElf_Shdr, section) : NULL,
        .type = GELF_ST_TYPE(raw.st_info),
        .binding = GELF_ST_BIND(raw.st_info),
        .is_absolute = raw.st_shndx == SHN_ABS,
    };
}

unsigned symbol_name_hash(const void *name) {
    return XXH3_64bits(name, strlen(name));
}
