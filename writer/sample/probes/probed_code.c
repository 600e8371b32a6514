#include "writer/sample/probes/probed_code.h"

#include "core/log.h"
#include "writer/sample/names.h"

void probed_code_free(probed_code *probed) {
    pseudo_probes_free(probed->table);
    g_free(probed->placed);
    g_free(probed->first_at);
    g_free(probed->entries);
    g_free(probed);
}

static bool starts_instruction(uint64_t address, const void *code) {
    return executed_code_find(code, address) != NO_INSTRUCTION;
}

static void place_probes(probed_code *probed) {
    const pseudo_probe_array *probes = probed->table->probes;
    size_t instructions = probed->code->instructions->len;
    g_autofree uint32_t *instruction_of = g_new(uint32_t, probes->count);
    uint32_t *ends = g_new0(uint32_t, instructions + 1);
    for (guint i = 0; i < probes->count; i++) {
        instruction_of[i] = executed_code_find(probed->code, probes->items[i].address);
        if (instruction_of[i] != NO_INSTRUCTION)
            ends[instruction_of[i]]++;
    }
    for (size_t i = 0; i < instructions; i++)
        ends[i + 1] += ends[i];
    probed->placed = g_new(const struct pseudo_probe *, ends[instructions]);
    for (guint i = probes->count; i-- > 0;)
        if (instruction_of[i] != NO_INSTRUCTION)
            probed->placed[--ends[instruction_of[i]]] = &probes->items[i];
    probed->first_at = ends;
}

static uint32_t find_entry(const executed_code *code, uint32_t instruction) {
    const struct inline_scope *scope = code->stacks->locations[instruction].scope;
    if (scope)
        return executed_code_find(code, scope->function->entry);
    const struct symbol *symbol = symbols_function_at(code->symbols, address_at(code, instruction));
    return symbol ? executed_code_find(code, symbol->address) : NO_INSTRUCTION;
}

static void find_entries(probed_code *probed) {
    const executed_code *code = probed->code;
    const struct source_location *locations = code->stacks->locations;
    probed->entries = g_new(uint32_t, code->instructions->len);
    for (guint i = 0; i < code->instructions->len; i++) {
        bool continues = i && locations[i].scope && locations[i].scope == locations[i - 1].scope;
        probed->entries[i] = continues ? probed->entries[i - 1] : find_entry(code, i);
    }
}

static fdotap_error *check_coverage(const probed_code *probed) {
    static const char fix[] = "compile every file with -fpseudo-probe-for-profiling, and keep the "
                              "symbols of static functions";
    const executed_code *code = probed->code;
    double all = 0, covered = 0;
    for (guint start = 0, end; start < code->instructions->len; start = end) {
        double sum = 0;
        for (end = start;
             end < code->instructions->len && probed->entries[end] == probed->entries[start]; end++)
            sum += (double)instruction_at(code, end)->count;
        all += sum;
        covered += probed->first_at[end] > probed->first_at[start] ? sum : 0;
    }
    if (covered == 0)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SYMBOLS,
                                         "%s: it has pseudo probes, but not in the code that ran",
                                         code->path),
                               "%s", fix);
    if (covered < all * 0.9)
        log_warning("%s: %.0f%% of the code that ran has no pseudo probes and is left out; %s",
                    code->path, 100 * (1 - covered / all), fix);
    return NULL;
}

fdotap_error *probed_code_new(const executed_code *code, probed_code **ret) {
    g_autoptr(probed_code) probed = g_new0(probed_code, 1);
    probed->code = code;
    TRY(pseudo_probes_load(code->binary, debug_info_symbol_file(code->debug), starts_instruction,
                           code, &probed->table));
    place_probes(probed);
    find_entries(probed);
    TRY(check_coverage(probed));
    *ret = g_steal_pointer(&probed);
    return NULL;
}

const struct pseudo_probe *probed_code_call_at(const probed_code *probed, uint32_t instruction) {
    if (instruction == NO_INSTRUCTION)
        return NULL;
    for (uint32_t i = probed->first_at[instruction]; i < probed->first_at[instruction + 1]; i++)
        if (probed->placed[i]->is_call)
            return probed->placed[i];
    return NULL;
}

static const struct symbol *symbol_at(const probed_code *probed, uint32_t entry) {
    return symbols_function_at(probed->code->symbols, address_at(probed->code, entry));
}

const struct probe_function *probed_code_function(const probed_code *probed, uint32_t entry) {
    const struct symbol *symbol = symbol_at(probed, entry);
    for (uint32_t i = 0; symbol && i < symbol->alias_count; i++) {
        const char *name = symbol->aliases[i].name;
        uint64_t guid = llvm_name_hash(name, name_llvm_unsplit_length(name));
        const struct probe_function *function = pseudo_probes_function(probed->table, guid);
        if (function)
            return function;
    }
    return NULL;
}

const char *probed_code_callee(const probed_code *probed, uint32_t instruction,
                               sample_profile *profile) {
    if (instruction == NO_INSTRUCTION || probed->entries[instruction] != instruction)
        return NULL;
    const struct symbol *symbol = symbol_at(probed, instruction);
    if (!symbol)
        return NULL;
    // Of a constructor's two names, the compiler knows the one that has the probes.
    const struct probe_function *function =
        symbol->alias_count > 1 ? probed_code_function(probed, instruction) : NULL;
    const char *name = function ? function->name : symbol->name;
    if (!function && !name[name_llvm_length(name)])
        return name;
    return sample_profile_string(profile, name, name_llvm_length(name));
}

struct sample_node *probe_node_add(sample_profile *profile, struct sample_node *parent,
                                   uint32_t call_index, const struct probe_function *function) {
    const char *name = g_string_chunk_insert_const(profile->strings, function->name);
    struct sample_node *node = sample_node_add_child(parent, sample_place(call_index, 0), name);
    node->checksum = function->checksum;
    return node;
}
