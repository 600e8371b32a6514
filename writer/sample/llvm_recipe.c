// Follows llvm-profgen in its counts, since Clang's thresholds are tuned to them. Functions are
// named as the compiler looks them up, which llvm-profgen does not always do.
#include "writer/sample/recipes.h"

#include "core/numbers.h"
#include "writer/sample/names.h"

#include <string.h>

struct builder {
    const executed_code *code;
    sample_profile *profile;
    struct sample_node **nodes; // By scope. Normalizing joins those of one name and place.
    GHashTable *functions;      // Name to struct named_function.
};

// llvm-profgen takes all out-of-line copies with one name for one function.
struct named_function {
    size_t range_count;
    bool has_range; // Of straight-line code that ran.
};

// Takes the lowest of a discriminator's three prefix-coded parts: base, duplication factor, copy.
static uint32_t take_part(uint32_t *discriminator) {
    uint32_t bits = *discriminator;
    if (bits & 1) {
        *discriminator >>= 1;
        return 0;
    }
    bool is_long = bits & 0x40;
    *discriminator >>= is_long ? 14 : 7;
    return (bits >> 1 & 0x1f) | (is_long ? bits >> 2 & 0xfe0 : 0);
}

static uint64_t place_of(const struct builder *builder, const struct inline_scope *scope,
                         const struct source_position *position) {
    uint32_t bits = position->discriminator;
    return sample_place((position->line - scope->decl_line) & SAMPLE_MAX_LINE_OFFSET,
                        builder->code->is_flow_sensitive ? bits : take_part(&bits));
}

// How many iterations of the source one run of unrolled or vectorized code stands for.
static uint32_t duplication_factor(const struct builder *builder, uint32_t discriminator) {
    if (builder->code->is_flow_sensitive)
        return 1;
    take_part(&discriminator);
    return take_part(&discriminator) ?: 1;
}

static const char *name_of(struct builder *builder, const struct inline_scope *scope,
                           bool is_function) {
    const char *name = inline_scope_name(scope);
    size_t length = is_function ? name_llvm_function_length(name) : name_llvm_length(name);
    return name[length] ? sample_profile_string(builder->profile, name, length) : name;
}

static struct sample_node *node_of(struct builder *builder, const struct inline_scope *scope) {
    struct sample_node **node = &builder->nodes[scope->index];
    if (*node)
        return *node;
    struct sample_node *parent =
        scope->caller ? node_of(builder, scope->caller) : &builder->profile->top;
    uint64_t place = scope->caller ? place_of(builder, scope->caller, &scope->call) : 0;
    return *node = sample_node_add_child(parent, place, name_of(builder, scope, !scope->caller));
}

static struct named_function *named_function(struct builder *builder,
                                             const struct inline_scope *scope) {
    return g_hash_table_lookup(builder->functions, inline_scope_name(scope));
}

static void find_functions(struct builder *builder) {
    const executed_code *code = builder->code;
    g_autofree struct named_function **of_scope =
        g_new0(struct named_function *, code->stacks->scope_count);
    for (size_t i = 0; i < code->stacks->count; i++) {
        const struct inline_scope *scope = function_at(code, i);
        if (!scope)
            continue;
        if (!of_scope[scope->index]) {
            if (!named_function(builder, scope))
                g_hash_table_insert(builder->functions, (void *)inline_scope_name(scope),
                                    g_new0(struct named_function, 1));
            of_scope[scope->index] = named_function(builder, scope);
            of_scope[scope->index]->range_count += scope->function->range_count;
        }
        of_scope[scope->index]->has_range |= instruction_at(code, i)->starts_range;
    }
}

static void add_record(struct sample_node *node, uint64_t place, uint64_t count) {
    struct sample_record *last = node->record_count ? &node->records[node->record_count - 1] : NULL;
    if (last && last->place == place)
        last->count = MAX(last->count, count);
    else
        sample_node_add_record(node, place, count);
}

static void add_instructions(struct builder *builder) {
    const executed_code *code = builder->code;
    const struct code_function *function = NULL;
    bool keeps_zeros = false;
    for (size_t i = 0; i < code->stacks->count; i++) {
        const struct source_location *location = &code->stacks->locations[i];
        const struct counted_instruction *instruction = instruction_at(code, i);
        if (!location->scope)
            continue;
        if (location->scope->function != function) {
            function = location->scope->function;
            keeps_zeros = named_function(builder, function_at(code, i))->has_range;
        }
        if (!instruction->count && !keeps_zeros)
            continue;
        uint32_t factor = duplication_factor(builder, location->position.discriminator);
        add_record(node_of(builder, location->scope),
                   place_of(builder, location->scope, &location->position),
                   saturating_mul(instruction->count, factor));
        for (const struct inline_scope *s = location->scope; s && instruction->count; s = s->caller)
            add_weighted(&builder->nodes[s->index]->total, instruction->count, instruction->length);
    }
}

// Of a function with several ranges. Without a symbol, llvm-profgen would lose the calls.
static bool is_main_range(const executed_code *code, const struct inline_scope *scope,
                          uint64_t address) {
    const struct symbol *symbol = symbols_function_at(code->symbols, address);
    if (!symbol)
        return address == scope->function->entry;
    const char *name = inline_scope_name(scope);
    for (uint32_t i = 0; symbol->address == address && i < symbol->alias_count; i++) {
        const char *alias = symbol->aliases[i].name;
        if (name_llvm_length(alias) == strlen(name) && g_str_has_prefix(alias, name))
            return true;
    }
    return false;
}

// Such as f.resume. Older releases of Clang say so only in the symbol.
static bool is_coroutine_piece(const executed_code *code, const struct inline_scope *function) {
    const struct symbol *symbol = symbols_function_at(code->symbols, function->function->entry);
    const char *name = symbol ? symbol->name : inline_scope_name(function);
    return name_llvm_unsplit_length(name) < name_llvm_length(name);
}

// The function that a branch to this instruction calls, or NULL. A jump to f.cold is no call.
static const struct inline_scope *function_entered(struct builder *builder, uint32_t index) {
    const struct inline_scope *scope = function_at(builder->code, index);
    uint64_t address = address_at(builder->code, index);
    for (size_t i = 0; scope && i < scope->function->range_count; i++)
        if (scope->function->ranges[i].start == address &&
            (named_function(builder, scope)->range_count == 1 ||
             is_main_range(builder->code, scope, address) ||
             (address == scope->function->entry && is_coroutine_piece(builder->code, scope))))
            return scope;
    return NULL;
}

static void add_calls(struct builder *builder) {
    const executed_code *code = builder->code;
    for (guint i = 0; i < code->branches->len; i++) {
        struct counted_branch branch = g_array_index(code->branches, struct counted_branch, i);
        const struct inline_scope *callee = function_entered(builder, branch.target);
        if (!callee)
            continue;
        struct sample_node *target = node_of(builder, callee);
        target->head = saturating_add(target->head, branch.count);
        if (branch.source == NO_INSTRUCTION || !code->stacks->locations[branch.source].scope)
            continue;
        const struct source_location *site = &code->stacks->locations[branch.source];
        struct sample_node *caller = node_of(builder, site->scope);
        uint64_t place = place_of(builder, site->scope, &site->position);
        add_record(caller, place, 0);
        sample_node_add_call(caller, place, name_of(builder, callee, false), branch.count);
    }
}

static void estimate_heads(struct builder *builder) {
    const executed_code *code = builder->code;
    for (uint32_t i = 0; i < code->stacks->count; i++) {
        const struct inline_scope *scope =
            instruction_at(code, i)->starts_block ? function_entered(builder, i) : NULL;
        if (scope && builder->nodes[scope->index])
            builder->nodes[scope->index]->head = executed_code_estimate_calls(code, i);
    }
}

// Where several functions share one shortened name, LLVM applies its counts only to those whose
// full names are in the profile's call graph. An OpenMP region or a target clone is called from
// outside the binary, so each gets a call of count 0, on a line that stands for none.
static void mention_full_name(struct builder *builder, const struct inline_scope *function) {
    uint64_t place = sample_place(SAMPLE_MAX_LINE_OFFSET, 0);
    struct sample_node *node = node_of(builder, function);
    add_record(node, place, 0);
    sample_node_add_call(node, place, name_of(builder, function, false), 0);
}

// Returns the set of the coroutines' names.
static GHashTable *note_renamed_functions(struct builder *builder) {
    GHashTable *coroutines = g_hash_table_new(g_str_hash, g_str_equal);
    const struct inline_scope *previous = NULL;
    for (size_t i = 0; i < builder->code->stacks->count; i++) {
        const struct inline_scope *function =
            instruction_at(builder->code, i)->count ? function_at(builder->code, i) : NULL;
        if (!function || function == previous)
            continue;
        previous = function;
        const char *name = inline_scope_name(function);
        if (is_coroutine_piece(builder->code, function))
            g_hash_table_add(coroutines, (void *)node_of(builder, function)->name);
        else if (name_llvm_function_length(name) < name_llvm_length(name))
            mention_full_name(builder, function);
    }
    return coroutines;
}

// LLVM gives each piece of a coroutine the entry count of the whole, which it takes from the code
// on the function's own line. Started once and resumed often, it would be cold.
static void count_resumptions_as_entries(struct sample_node *coroutine) {
    for (uint32_t i = 0; i < coroutine->record_count; i++) {
        struct sample_record *record = &coroutine->records[i];
        if (place_line(record->place) == 0)
            record->count = MAX(record->count, coroutine->head);
    }
}

// Every unit has initializers with these names, and no two are alike.
static bool is_ambiguous(const struct sample_node *node, unsigned depth, void *profile) {
    const char *name = sample_node_function(profile, node);
    return !*name || g_str_has_prefix(name, "__cxx_global_var_init") ||
           g_str_has_prefix(name, "__tls_init");
}

static bool is_below(const struct sample_node *node, unsigned depth, void *threshold) {
    return depth == 0 && node->total < *(uint64_t *)threshold;
}

sample_profile *llvm_profile_of(const executed_code *code, struct sample_encoding encoding) {
    encoding.flow_sensitive = code->is_flow_sensitive;
    sample_profile *profile = sample_profile_new(encoding);
    g_autofree struct sample_node **nodes = g_new0(struct sample_node *, code->stacks->scope_count);
    g_autoptr(GHashTable) functions = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    struct builder builder = {code, profile, nodes, functions};
    find_functions(&builder);
    add_instructions(&builder);
    add_calls(&builder);
    g_autoptr(GHashTable) coroutines = note_renamed_functions(&builder);
    if (code->is_estimated)
        estimate_heads(&builder);
    sample_node_normalize(&profile->top, RECORDS_KEEP_LARGEST);
    for (uint32_t i = 0; i < profile->top.child_count; i++) {
        struct sample_node *function = profile->top.children[i];
        sample_node_raise_records_to_calls(function);
        if (g_hash_table_contains(coroutines, function->name))
            count_resumptions_as_entries(function);
    }
    return profile;
}

void llvm_profile_finish(sample_profile *profile, struct llvm_recipe recipe) {
    if (recipe.sums_totals)
        sample_node_sum_totals(&profile->top);
    if (recipe.trims_cold) {
        struct count_summary counts = sample_profile_summarize(profile).records;
        sample_node_remove(&profile->top, is_below, &counts.cutoffs[SUMMARY_CUTOFFS - 1].min_count);
    }
    sample_node_remove(&profile->top, is_ambiguous, profile);
}

static bool has_function(const sample_profile *profile, const char *symbol) {
    g_autofree char *name =
        g_strndup(symbol, MIN(name_llvm_function_length(symbol), strcspn(symbol, "@")));
    return sample_node_find(&profile->top, 0, name);
}

// The stems of the functions that ran, and that Clang will find no profile for: folded twins, and
// those without debug information.
static GHashTable *find_unprofiled(const sample_profile *profile, const executed_code *code) {
    GHashTable *stems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const struct symbol *previous = NULL;
    for (guint i = 0; i < code->instructions->len; i++) {
        if (!instruction_at(code, i)->starts_range)
            continue;
        const struct symbol *function = symbols_function_at(code->symbols, address_at(code, i));
        if (!function || function == previous)
            continue;
        previous = function;
        for (uint32_t j = 0; j < function->alias_count; j++) {
            const char *alias = function->aliases[j].name;
            if (!has_function(profile, alias))
                g_hash_table_add(stems, g_strndup(alias, name_stem_length(alias)));
        }
    }
    return stems;
}

// Clang takes a listed function without a profile for cold, so none that ran may be such.
void llvm_profile_list_symbols(sample_profile *profile, const executed_code *code) {
    g_autoptr(GHashTable) unprofiled = find_unprofiled(profile, code);
    size_t count;
    const struct symbol *functions = symbols_functions(code->symbols, &count);
    for (size_t i = 0; i < count; i++) {
        for (uint32_t j = 0; !functions[i].is_plt && j < functions[i].alias_count; j++) {
            const char *alias = functions[i].aliases[j].name;
            g_autofree char *stem = g_strndup(alias, name_stem_length(alias));
            if (*stem && !g_hash_table_contains(unprofiled, stem))
                sample_profile_add_symbol(profile, stem);
        }
    }
}
