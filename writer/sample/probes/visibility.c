#include "writer/sample/probes/visibility.h"

#include "symbolizer/symbol_table.h"
#include "symbolizer/units.h"

struct definition {
    uint32_t unit;     // Of its out-of-line copy, or else of its first inlined one.
    bool is_seen;      // It has a body in the code that ran.
    bool is_in_header; // Its symbol is weak, or several units have a body.
    bool has_one_file; // It is static, or its symbol is strong.
};

struct visibility {
    const probe_function_array *functions;
    struct definition *definitions; // For each of them.
};

void visibility_free(visibility *files) {
    g_free(files->definitions);
    g_free(files);
}

static struct definition *definition_of(const visibility *files,
                                        const struct probe_function *function) {
    return &files->definitions[function - files->functions->items];
}

// ThinLTO renames the static functions that other files come to use, and full LTO has one object.
static bool has_symbols_of_lto(const executed_code *code) {
    g_auto(symbol_table) table =
        symbol_table_open(debug_info_symbol_file(code->debug)->elf, SHT_SYMTAB);
    for (size_t i = 0; i < table.count; i++) {
        struct table_symbol symbol = symbol_table_get(&table, i);
        if (symbol.type == STT_FILE
                ? g_str_equal(symbol.name, "ld-temp.o")
                : strstr(symbol.name, ".__uniq.") && strstr(symbol.name, ".llvm."))
            return true;
    }
    return false;
}

static void note_body(visibility *files, const executed_code *code, const struct probe_body *body,
                      uint64_t address, uint32_t unit) {
    struct definition *definition = definition_of(files, body->function);
    definition->is_in_header |= definition->is_seen && definition->unit != unit;
    definition->has_one_file |= strstr(body->function->name, ".__uniq.") != NULL;
    if (!definition->is_seen || body->caller == PROBE_NO_BODY)
        definition->unit = unit;
    definition->is_seen = true;
    const struct symbol *symbol = symbols_function_at(code->symbols, address);
    if (symbol && body->caller == PROBE_NO_BODY) {
        definition->is_in_header |= symbol->aliases[0].binding == STB_WEAK;
        definition->has_one_file |= symbol->aliases[0].binding == STB_GLOBAL;
    }
}

visibility *visibility_new(const probed_code *probed) {
    const executed_code *code = probed->code;
    const pseudo_probes *table = probed->table;
    if (has_symbols_of_lto(code))
        return NULL;
    g_autoptr(visibility) files = g_new(visibility, 1);
    files->functions = table->functions;
    files->definitions = g_new0(struct definition, table->functions->count);
    g_autofree uint32_t *units = units_of_addresses(
        code->debug, (const uint64_t *)code->addresses->data, code->addresses->len);
    for (guint i = 0; i < table->bodies->count; i++) {
        const struct probe_body *body = &table->bodies->items[i];
        if (!body->probe_count)
            continue;
        uint64_t address = table->probes->items[body->first_probe].address;
        uint32_t instruction = executed_code_find(code, address);
        if (instruction != NO_INSTRUCTION)
            note_body(files, code, body, address, units[instruction]);
    }
    for (guint i = 0; i < table->functions->count; i++)
        if (files->definitions[i].has_one_file && files->definitions[i].is_in_header)
            return NULL;
    return g_steal_pointer(&files);
}

bool visibility_allows(const visibility *files, const struct probe_function *caller,
                       const struct probe_function *callee) {
    if (!files)
        return true;
    const struct definition *outer = definition_of(files, caller);
    const struct definition *inner = definition_of(files, callee);
    return inner->is_in_header || !inner->is_seen || inner->unit == outer->unit;
}
