#include "writer/propeller/plan.h"

#include "core/log.h"
#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/inline_stacks.h"
#include "writer/order/function_order.h"
#include "writer/propeller/block_flow.h"

static void function_clear(void *data) {
    struct planned_function *function = data;
    g_free(function->unit_name);
    block_index_array_free(function->block_ids);
}

static void propeller_plan_free(propeller_plan *plan) {
    planned_function_array_free(plan->functions);
    symbols_free(plan->symbols);
    debug_info_free(plan->debug);
    g_free(plan);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(propeller_plan, propeller_plan_free)

bool propeller_name_fits(const char *name) {
    for (const char *c = name; *c; c++)
        if (*c == ' ' || g_ascii_iscntrl(*c))
            return false;
    return *name;
}

static fdotap_error *read_blocks(const elf_file *binary, const elf_file *symbol_file,
                                 block_array **ret) {
    const elf_file *file = binary;
    if (!elf_file_contents(file, BLOCK_MAP_SECTION).size)
        file = symbol_file;
    struct cursor section = elf_file_contents(file, BLOCK_MAP_SECTION);
    if (!section.size)
        return error_with_hint(
            error_new(FDOTAP_ERR_NO_SYMBOLS, "%s has no map of its basic blocks", binary->path),
            "compile with Clang's -fbasic-block-address-map; with LTO, also link with "
            "-Wl,--lto-basic-block-address-map");
    return error_in(block_map_parse(section, ret), "%s", file->path);
}

// The parts of a function that was split lie apart. The sort is stable, and puts its entry first.
static int compare_by_function(const void *left, const void *right, void *data) {
    const struct mapped_block *blocks = data;
    const struct mapped_block *a = &blocks[*(const uint32_t *)left];
    const struct mapped_block *b = &blocks[*(const uint32_t *)right];
    return COMPARE(a->function, b->function) ?: COMPARE(a->id != 0, b->id != 0);
}

struct planner {
    const block_array *blocks;
    struct block_flow flow;
    uint32_t *numbers; // For each block that ran, its index among those of its function.
};

static weighted_jump_array *jumps_among(const struct planner *p, const block_index_array *ran) {
    const struct count_row *edges = (const void *)p->flow.edges->data;
    size_t count = p->flow.edges->len;
    weighted_jump_array *jumps = weighted_jump_array_new();
    for (size_t i = 0; i < ran->count; i++)
        for (size_t at = COUNT_BELOW(edges, count, .key[FLOW_SOURCE], ran->items[i]);
             at < count && edges[at].key[FLOW_SOURCE] == ran->items[i]; at++)
            weighted_jump_array_append(
                jumps, (struct weighted_jump){.source = i,
                                              .target = p->numbers[edges[at].key[FLOW_TARGET]],
                                              .count = edges[at].value[0]});
    return jumps;
}

// Takes the indexes of a function's blocks. Gives the ids of those that ran, or NULL if none did.
static block_index_array *order_function(struct planner *p, const uint32_t *members, size_t count) {
    g_autoptr(block_index_array) ran = block_index_array_new();
    g_autoptr(weighted_block_array) weighted = weighted_block_array_new();
    for (size_t i = 0; i < count; i++) {
        const struct mapped_block *block = &p->blocks->items[members[i]];
        if (i && !p->flow.counts[members[i]])
            continue;
        p->numbers[members[i]] = ran->count;
        block_index_array_append(ran, members[i]);
        weighted_block_array_append(
            weighted,
            (struct weighted_block){.count = p->flow.counts[members[i]],
                                    .size = block->size,
                                    .jumps_indirectly = block->flags & BLOCK_JUMPS_INDIRECTLY});
    }
    if (ran->count == 1 && !weighted->items[0].count)
        return NULL;
    g_autoptr(weighted_jump_array) jumps = jumps_among(p, ran);
    block_index_array *order = order_blocks(weighted, jumps);
    for (size_t i = 0; i < order->count; i++)
        order->items[i] = p->blocks->items[ran->items[order->items[i]]].id;
    return order;
}

static fdotap_error *plan_functions(const writer_job *job, const block_array *blocks,
                                    propeller_plan *plan) {
    g_autofree uint32_t *numbers = g_new0(uint32_t, blocks->count);
    struct planner p = {.blocks = blocks, .numbers = numbers};
    TRY(block_flow_count(job, blocks, &p.flow));
    g_autoptr(block_index_array) members = block_index_array_new();
    for (size_t i = 0; i < blocks->count; i++)
        block_index_array_append(members, i);
    g_array_sort_with_data(&members->raw, compare_by_function, blocks->items);
    for (size_t first = 0, end = 0; first < members->count; first = end) {
        uint64_t entry = blocks->items[members->items[first]].function;
        while (end < members->count && blocks->items[members->items[end]].function == entry)
            end++;
        const struct symbol *symbol = symbols_function_at(plan->symbols, entry);
        if (!symbol || symbol->address != entry || !propeller_name_fits(symbol->name))
            continue;
        block_index_array *ids = order_function(&p, &members->items[first], end - first);
        if (ids)
            planned_function_array_append(
                plan->functions,
                (struct planned_function){
                    .symbol = symbol, .block_ids = ids, .has_cold_part = ids->count < end - first});
    }
    block_flow_deinit(&p.flow);
    return NULL;
}

// The names that several functions have.
static GHashTable *shared_names(const symbols *index) {
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTable *shared = g_hash_table_new(g_str_hash, g_str_equal);
    size_t count;
    const struct symbol *functions = symbols_functions(index, &count);
    for (size_t i = 0; i < count; i++)
        for (size_t alias = 0; alias < functions[i].alias_count; alias++)
            if (!g_hash_table_add(seen, (char *)functions[i].aliases[alias].name))
                g_hash_table_add(shared, (char *)functions[i].aliases[alias].name);
    return shared;
}

static bool has_shared_name(const struct symbol *symbol, GHashTable *shared) {
    for (size_t i = 0; i < symbol->alias_count; i++)
        if (g_hash_table_contains(shared, symbol->aliases[i].name))
            return true;
    return false;
}

static const char *unit_name_at(const inline_stacks *stacks, size_t index) {
    const struct inline_scope *scope = stacks ? stacks->locations[index].scope : NULL;
    const char *name = scope ? scope->function->unit_name : NULL;
    return name && propeller_name_fits(name) ? name : NULL;
}

// The compiler would give one function's order to all of its name, and stops at two orders for one
// name. So a function stays only if the name of its source file tells it apart.
static void tell_namesakes_apart(propeller_plan *plan) {
    g_autoptr(GHashTable) shared = shared_names(plan->symbols);
    size_t count;
    const struct symbol *all = symbols_functions(plan->symbols, &count);
    g_autoptr(GPtrArray) namesakes = g_ptr_array_new();
    g_autofree uint64_t *addresses = g_new(uint64_t, count);
    for (size_t i = 0; i < count; i++) {
        addresses[namesakes->len] = all[i].address;
        if (has_shared_name(&all[i], shared))
            g_ptr_array_add(namesakes, (void *)&all[i]);
    }
    g_autoptr(inline_stacks) stacks = NULL;
    if (namesakes->len)
        fdotap_error_free(
            inline_stacks_find(plan->debug, addresses, namesakes->len,
                               INLINE_STACKS_FUNCTIONS_ONLY | INLINE_STACKS_BEST_EFFORT, &stacks));

    g_autoptr(GHashTable) keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const char *example = NULL;
    size_t kept = 0;
    planned_function_array *functions = plan->functions;
    for (size_t i = 0; i < functions->count; i++) {
        struct planned_function function = functions->items[i];
        const uint64_t *found = FIND_SORTED(addresses, namesakes->len, , function.symbol->address);
        const char *unit = found ? unit_name_at(stacks, found - addresses) : NULL;
        if (found && !(unit && g_hash_table_add(
                                   keys, g_strconcat(unit, " ", function.symbol->name, NULL)))) {
            example = function.symbol->name;
            function_clear(&function);
            continue;
        }
        function.unit_name = g_strdup(unit);
        functions->items[kept++] = function;
    }
    if (example)
        log_warning("leaving the blocks of %zu functions as they are, since other functions have "
                    "their names, as with %s; compile with -g or -funique-internal-linkage-names",
                    functions->count - kept, example);
    functions->count = kept;
}

static fdotap_error *make_plan(writer_job *job, void **ret) {
    const char *path = job->binary->path;
    g_autoptr(propeller_plan) plan = g_new0(propeller_plan, 1);
    plan->functions = planned_function_array_new();
    g_array_set_clear_func(&plan->functions->raw, function_clear);
    TRY(function_order_symbols(job, &plan->debug, &plan->symbols));
    g_autoptr(block_array) blocks = NULL;
    TRY(read_blocks(job->binary, debug_info_symbol_file(plan->debug), &blocks));
    if (!job->branches->len && job->ips->len)
        return error_with_hint(
            error_new(FDOTAP_ERR_UNSUPPORTED,
                      "the recording of %s has no branches, which Propeller needs", path),
            "record in hardware or look-ahead mode; --order can do with timer samples");
    TRY(plan_functions(job, blocks, plan));
    tell_namesakes_apart(plan);
    if (!plan->functions->count)
        return error_with_hint(error_new(FDOTAP_ERR_NO_SAMPLES,
                                         "no branch was recorded in the mapped blocks of %s", path),
                               "record for longer, and compile the code that runs with "
                               "-fbasic-block-address-map");
    *ret = g_steal_pointer(&plan);
    return NULL;
}

fdotap_error *propeller_plan_of(writer_job *job, const propeller_plan **ret) {
    static const struct analysis analysis = {.run = make_plan,
                                             .free = (GDestroyNotify)propeller_plan_free};
    return writer_job_analysis(job, &analysis, (void **)ret);
}
