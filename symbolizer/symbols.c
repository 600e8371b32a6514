#include "symbolizer/symbols.h"

#include "core/go_table.h"
#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/plt.h"
#include "symbolizer/symbol_table.h"

#include <inttypes.h>
#include <string.h>

struct symbol_list {
    GArray *aliases; // struct symbol_alias.
    GArray *entries; // struct symbol.
};

struct symbols {
    symbol_table full, exported;
    struct symbol_list functions, data;
    GStringChunk *stub_names;
    GHashTable *by_name;
    bool has_go_functions;
};

static bool is_function(const struct table_symbol *symbol) {
    return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

static bool is_data(const struct table_symbol *symbol) {
    return symbol->type == STT_OBJECT && symbol->size;
}

static void add_table(GArray *aliases, const symbol_table *table, bool may_extend,
                      bool (*is_wanted)(const struct table_symbol *)) {
    for (size_t i = 1; i < table->count; i++) {
        struct table_symbol symbol = symbol_table_get(table, i);
        if (!symbol.section || !(symbol.section->sh_flags & SHF_ALLOC) || !is_wanted(&symbol) ||
            !*symbol.name)
            continue;
        uint64_t skip = symbol.address - symbol.section->sh_addr;
        uint64_t room = skip < symbol.section->sh_size ? symbol.section->sh_size - skip : 0;
        struct symbol_alias alias = {symbol.name, symbol.address, symbol.size,
                                     may_extend ? MIN(room, UINT32_MAX) : 0, symbol.binding};
        g_array_append_val(aliases, alias);
    }
}

static GArray *read_aliases(const symbols *index, bool (*is_wanted)(const struct table_symbol *)) {
    GArray *aliases = g_array_new(false, false, sizeof(struct symbol_alias));
    add_table(aliases, &index->full, true, is_wanted);
    add_table(aliases, &index->exported, false, is_wanted);
    return aliases;
}

static void add_stubs(symbols *index, GArray *aliases, const elf_file *binary) {
    g_autoptr(GArray) stubs = plt_stubs(binary);
    for (size_t i = 0; i < stubs->len; i++) {
        const struct plt_stub *stub = &g_array_index(stubs, struct plt_stub, i);
        g_autofree char *name = stub->target
                                    ? g_strconcat(stub->target, "@plt", NULL)
                                    : g_strdup_printf("*ABS*+0x%" PRIx64 "@plt", stub->resolver);
        struct symbol_alias alias = {g_string_chunk_insert(index->stub_names, name), stub->address,
                                     stub->size, .binding = STB_LOCAL, .is_plt = true};
        g_array_append_val(aliases, alias);
    }
}

// Stripping keeps the table that Go's runtime needs, and that names every Go function.
static bool add_go_functions(GArray *aliases, const elf_file *binary) {
    struct go_table table;
    if (!go_table_open(binary, &table))
        return false;
    for (size_t i = 0; i < table.function_count; i++) {
        struct go_function function;
        if (!go_table_function(&table, i, &function) || !*function.name)
            continue;
        struct symbol_alias alias = {.name = function.name,
                                     .address = function.entry,
                                     .size = function.end - function.entry,
                                     .binding = STB_GLOBAL};
        g_array_append_val(aliases, alias);
    }
    return true;
}

static int binding_rank(uint8_t binding) {
    return binding == STB_LOCAL ? 2 : binding == STB_WEAK;
}

static int compare_aliases(const void *left, const void *right) {
    const struct symbol_alias *a = left, *b = right;
    return COMPARE(a->address, b->address)
               ?: COMPARE(!a->size, !b->size)
               ?: COMPARE(binding_rank(a->binding), binding_rank(b->binding))
                  ?: strcmp(a->name, b->name);
}

// A symbol that is in both tables would be its own alias.
static void sort_unique(GArray *aliases) {
    g_array_sort(aliases, compare_aliases);
    struct symbol_alias *all = (struct symbol_alias *)aliases->data;
    size_t kept = 0;
    for (size_t i = 0; i < aliases->len; i++)
        if (!kept || compare_aliases(&all[kept - 1], &all[i]))
            all[kept++] = all[i];
    g_array_set_size(aliases, kept);
}

static bool covers(const struct symbol *symbol, uint64_t address) {
    return address - symbol->address < symbol->size;
}

// Walks outwards from entry `number` (counted from 1) to the first that covers the address.
static uint32_t enclosing(const GArray *entries, uint32_t number, uint64_t address) {
    enum { MAX_NESTING = 64 }; // Keeps a crafted table from making each lookup linear.
    for (int depth = 0; number && depth < MAX_NESTING; depth++) {
        const struct symbol *symbol = &g_array_index(entries, struct symbol, number - 1);
        if (covers(symbol, address))
            return number;
        number = symbol->outer;
    }
    return 0;
}

static struct symbol_list list_of(GArray *aliases) {
    sort_unique(aliases);
    const struct symbol_alias *all = (struct symbol_alias *)aliases->data;
    GArray *entries = g_array_sized_new(false, false, sizeof(struct symbol), aliases->len);
    for (size_t first = 0, end; first < aliases->len; first = end) {
        struct symbol symbol = {all[first].address, .name = all[first].name, .aliases = &all[first],
                                .is_plt = all[first].is_plt};
        for (end = first; end < aliases->len && all[end].address == symbol.address; end++)
            symbol.size = MAX(symbol.size, all[end].size);
        symbol.alias_count = end - first;
        symbol.outer = enclosing(entries, entries->len, symbol.address);
        // Without a size, a symbol inside another is only a label.
        if (!symbol.size && !symbol.outer)
            symbol.size = MIN(all[first].room,
                              end < aliases->len ? all[end].address - symbol.address : UINT64_MAX);
        g_array_append_val(entries, symbol);
    }
    return (struct symbol_list){aliases, entries};
}

static const struct symbol *list_find(const struct symbol_list *list, uint64_t address) {
    const struct symbol *all = (struct symbol *)list->entries->data;
    size_t below = COUNT_UP_TO(all, list->entries->len, .address, address);
    uint32_t number = enclosing(list->entries, below, address);
    return number ? &all[number - 1] : NULL;
}

static void list_deinit(struct symbol_list *list) {
    g_clear_pointer(&list->aliases, g_array_unref);
    g_clear_pointer(&list->entries, g_array_unref);
}

symbols *symbols_load(const elf_file *binary, Elf *companion) {
    symbols *index = g_new0(symbols, 1);
    index->stub_names = g_string_chunk_new(4096);
    index->full = symbol_table_open(binary->elf, SHT_SYMTAB);
    if (!index->full.count) {
        index->exported = symbol_table_open(binary->elf, SHT_DYNSYM);
        symbol_table_deinit(&index->full);
        if (companion)
            index->full = symbol_table_open(companion, SHT_SYMTAB);
    }
    GArray *aliases = read_aliases(index, is_function);
    add_stubs(index, aliases, binary);
    index->has_go_functions = !index->full.count && add_go_functions(aliases, binary);
    index->functions = list_of(aliases);
    return index;
}

void symbols_free(symbols *index) {
    if (!index)
        return;
    symbol_table_deinit(&index->full);
    symbol_table_deinit(&index->exported);
    list_deinit(&index->functions);
    list_deinit(&index->data);
    g_string_chunk_free(index->stub_names);
    g_clear_pointer(&index->by_name, g_hash_table_unref);
    g_free(index);
}

bool symbols_are_complete(const symbols *index) {
    return index->full.count > 0 || index->has_go_functions;
}

const struct symbol *symbols_functions(const symbols *index, size_t *ret_count) {
    *ret_count = index->functions.entries->len;
    return (struct symbol *)index->functions.entries->data;
}

const struct symbol *symbols_function_at(const symbols *index, uint64_t address) {
    return list_find(&index->functions, address);
}

const struct symbol *symbols_function_named(symbols *index, const char *name) {
    if (!index->by_name) {
        index->by_name = g_hash_table_new(symbol_name_hash, g_str_equal);
        for (size_t i = index->functions.entries->len; i--;) {
            struct symbol *function = &g_array_index(index->functions.entries, struct symbol, i);
            for (size_t alias = 0; alias < function->alias_count; alias++)
                g_hash_table_insert(index->by_name, (char *)function->aliases[alias].name,
                                    function);
        }
    }
    return g_hash_table_lookup(index->by_name, name);
}

static const struct symbol_list *data_list(symbols *index) {
    if (!index->data.entries)
        index->data = list_of(read_aliases(index, is_data));
    return &index->data;
}

const struct symbol *symbols_data(symbols *index, size_t *ret_count) {
    const GArray *entries = data_list(index)->entries;
    *ret_count = entries->len;
    return (struct symbol *)entries->data;
}

const struct symbol *symbols_data_at(symbols *index, uint64_t address) {
    return list_find(data_list(index), address);
}
