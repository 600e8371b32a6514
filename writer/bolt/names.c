#include "writer/bolt/names.h"

#include "core/numbers.h"
#include "core/sorted.h"

#include <inttypes.h>
#include <string.h>

struct local {
    uint64_t address;
    const char *file;     // NULL unless it is a function from a known file.
    unsigned file_number; // Among the functions of this name from files of that name.
};

struct bolt_names {
    const bolt_functions *functions;
    bool with_files;
    GHashTable *locals; // A wanted name to its struct local, by address once numbered.
};

bolt_names *bolt_names_new(const bolt_functions *functions, bool with_files) {
    bolt_names *names = g_new(bolt_names, 1);
    *names = (bolt_names){
        functions, with_files,
        g_hash_table_new_full(symbol_name_hash, g_str_equal, NULL, (GDestroyNotify)g_array_unref)};
    return names;
}

void bolt_names_free(bolt_names *names) {
    g_hash_table_unref(names->locals);
    g_free(names);
}

static const char *section_name(const bolt_functions *functions, const GElf_Shdr *section) {
    size_t strings;
    Elf *elf = functions->binary->elf;
    return (elf_getshdrstrndx(elf, &strings) ? NULL : elf_strptr(elf, strings, section->sh_name))
               ?: "";
}

static struct table_symbol symbol_at(const bolt_names *names, size_t index) {
    struct table_symbol symbol = symbol_table_get(&names->functions->table, index);
    if (symbol.type == STT_SECTION && symbol.section)
        symbol.name = section_name(names->functions, symbol.section);
    return symbol;
}

static bool has_long_name(const bolt_names *names, const struct bolt_function *function) {
    return names->with_files && function->file_symbol;
}

static struct table_symbol symbol_of(const bolt_names *names,
                                     const struct bolt_function *function) {
    return symbol_at(names,
                     has_long_name(names, function) ? function->file_symbol : function->symbol);
}

// The function with a symbol that this one takes its name from, or NULL.
static const struct bolt_function *namesake(const bolt_names *names,
                                            const struct bolt_function *function) {
    if (function->kind == FUNCTION_STUB && !function->name)
        function = bolt_function_at(names->functions, function->resolver, NULL);
    return function && function->kind == FUNCTION_SYMBOL ? function : NULL;
}

void bolt_names_want_symbol(bolt_names *names, const char *name) {
    if (!g_hash_table_contains(names->locals, name))
        g_hash_table_insert(names->locals, (char *)name,
                            g_array_new(false, false, sizeof(struct local)));
}

void bolt_names_want_function(bolt_names *names, const struct bolt_function *function) {
    if (!(function = namesake(names, function)))
        return;
    struct table_symbol symbol = symbol_of(names, function);
    if (symbol.binding == STB_LOCAL)
        bolt_names_want_symbol(names, symbol.name);
}

static int compare_locals(const void *left, const void *right) {
    return COMPARE(((const struct local *)left)->address, ((const struct local *)right)->address);
}

static void number_locals(void *name, void *value, void *context) {
    GArray *locals = value;
    GHashTable *seen = context; // A file's name to how often it came.
    g_array_sort(locals, compare_locals);
    for (size_t i = 0; i < locals->len; i++) {
        struct local *local = &g_array_index(locals, struct local, i);
        if (!local->file)
            continue;
        local->file_number = GPOINTER_TO_UINT(g_hash_table_lookup(seen, local->file)) + 1;
        g_hash_table_insert(seen, (char *)local->file, GUINT_TO_POINTER(local->file_number));
    }
    g_hash_table_remove_all(seen);
}

void bolt_names_number(bolt_names *names) {
    const char *file = NULL;
    for (size_t i = 1; i < names->functions->table.count; i++) {
        struct table_symbol symbol = symbol_at(names, i);
        if (symbol.type == STT_FILE)
            file = *symbol.name && names->with_files ? symbol.name : NULL;
        bool is_in_memory = symbol.section ? symbol.section->sh_flags & SHF_ALLOC &&
                                                 symbol.address >= symbol.section->sh_addr
                                           : symbol.is_absolute;
        if (symbol.binding != STB_LOCAL || !is_in_memory || !symbol.address)
            continue;
        GArray *locals = g_hash_table_lookup(names->locals, symbol.name);
        struct local local = {symbol.address, symbol.type == STT_FUNC ? file : NULL};
        if (locals)
            g_array_append_val(locals, local);
    }
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_hash_table_foreach(names->locals, number_locals, seen);
}

static char *unique_name(const bolt_names *names, const char *name, uint64_t address,
                         bool with_file) {
    // LLVM's assembler would take such a name for a temporary label.
    const char *prefix = g_str_has_prefix(name, ".L") ? "PG" : "";
    GArray *locals = g_hash_table_lookup(names->locals, name);
    const struct local *all = locals ? (const struct local *)locals->data : NULL;
    // Of folded copies, this is the first.
    const struct local *local = all ? FIND_SORTED(all, locals->len, .address, address) : NULL;
    if (!local)
        return g_strconcat(prefix, name, NULL);
    if (with_file && local->file)
        return g_strdup_printf("%s%s/%s/%u", prefix, name, local->file, local->file_number);
    return g_strdup_printf("%s%s/%td", prefix, name, local - all + 1);
}

char *bolt_name_of_function(const bolt_names *names, const struct bolt_function *function) {
    if (function->kind == FUNCTION_FRAME)
        return g_strdup_printf("__BOLT_FDE_FUNCat%" PRIx64, function->address);
    if (function->kind == FUNCTION_PLT_HEADER)
        return g_strconcat("__BOLT_PSEUDO_", function->name, NULL);
    const struct bolt_function *named = namesake(names, function);
    if (!named)
        return function->name
                   ? g_strconcat(function->name, "@PLT", NULL)
                   : g_strdup_printf("__BOLT_FDE_FUNCat%" PRIx64 "@PLT", function->resolver);
    struct table_symbol symbol = symbol_of(names, named);
    g_autofree char *name =
        symbol.binding == STB_LOCAL
            ? unique_name(names, symbol.name, symbol.address, has_long_name(names, named))
            : g_strdup(symbol.name);
    return named == function ? g_steal_pointer(&name) : g_strconcat(name, "@PLT", NULL);
}

char *bolt_name_of_data(const bolt_names *names, const char *name, uint64_t address) {
    return unique_name(names, name, address, false);
}
