#include "symbolizer/go_stacks.h"

#include "core/array.h"
#include "core/sorted.h"

struct go_scopes {
    GPtrArray *owned;
    GStringChunk *strings;
    const char *damaged_function;
};

struct run {
    uint64_t end;
    int32_t value;
};
DEFINE_ARRAY(run_array, struct run);

struct function_code {
    struct code_function function;
    struct code_range range;
};

// The function whose addresses are being looked up.
struct walk {
    const struct go_table *table;
    go_scopes *scopes;
    size_t scope_count;
    uint8_t wrapper_kind;
    struct go_function function;
    run_array *files, *lines, *calls;
    const struct inline_scope *outermost;
    GHashTable *inlined; // A value of GO_INLINED_CALL to its scope, or to NULL if that is damaged.
};

// The number changes with each release, but is always the last, and the runtime has wrappers
// itself.
static uint8_t find_wrapper_kind(const struct go_table *table) {
    uint8_t last = 1;
    struct go_function function;
    for (size_t i = 0; i < table->function_count; i++)
        if (go_table_function(table, i, &function))
            last = MAX(last, function.kind);
    return last;
}

static void read_runs(const struct walk *walk, enum go_property property, run_array *into) {
    g_array_set_size(&into->raw, 0);
    struct go_runs runs = go_function_runs(walk->table, &walk->function, property);
    while (go_runs_next(&runs))
        run_array_append(into, (struct run){.end = runs.end, .value = runs.value});
}

static int32_t value_at(const run_array *runs, uint64_t address) {
    size_t ended = COUNT_UP_TO(runs->items, runs->count, .end, address);
    return ended < runs->count ? runs->items[ended].value : -1;
}

static const char *keep(struct walk *walk, const char *text) {
    return text ? g_string_chunk_insert_const(walk->scopes->strings, text) : NULL;
}

static struct source_position position_at(struct walk *walk, uint64_t address) {
    int32_t line = value_at(walk->lines, address);
    int32_t file = value_at(walk->files, address);
    return (struct source_position){
        .line = MAX(line, 0),
        .file = keep(walk, go_function_file(walk->table, &walk->function, file))};
}

static const struct inline_scope *add_scope(struct walk *walk, struct inline_scope scope) {
    scope.index = walk->scope_count++;
    struct inline_scope *copy = g_memdup2(&scope, sizeof scope);
    g_ptr_array_add(walk->scopes->owned, copy);
    return copy;
}

static void enter_function(struct walk *walk) {
    const struct go_function *function = &walk->function;
    read_runs(walk, GO_FILE, walk->files);
    read_runs(walk, GO_LINE, walk->lines);
    read_runs(walk, GO_INLINED_CALL, walk->calls);
    g_hash_table_remove_all(walk->inlined);
    struct function_code *code = g_new(struct function_code, 1);
    code->range = (struct code_range){.start = function->entry, .end = function->end};
    code->function = (struct code_function){
        .ranges = &code->range, .range_count = 1, .entry = function->entry, .producer = "Go"};
    g_ptr_array_add(walk->scopes->owned, code);
    struct inline_scope scope = {.function = &code->function,
                                 .name = keep(walk, function->name),
                                 .decl_file = position_at(walk, function->entry).file,
                                 .decl_line = function->start_line,
                                 .is_wrapper = function->kind == walk->wrapper_kind};
    walk->outermost = add_scope(walk, scope);
}

// NULL if the tree is damaged. A caller always comes before its callees, which rules out cycles.
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it.
static const struct inline_scope *scope_of(struct walk *walk, int32_t index, unsigned depth) {
    void *known;
    if (index < 0)
        return walk->outermost;
    if (g_hash_table_lookup_extended(walk->inlined, GINT_TO_POINTER(index), NULL, &known))
        return known;
    const struct inline_scope *caller = NULL, *scope = NULL;
    struct go_inlined_call call;
    if (depth < INLINE_MAX_DEPTH &&
        go_function_inlined_call(walk->table, &walk->function, index, &call)) {
        int32_t caller_index = value_at(walk->calls, call.call_address);
        caller = caller_index < index ? scope_of(walk, caller_index, depth + 1) : NULL;
    }
    if (caller && caller->depth < INLINE_MAX_DEPTH) {
        struct inline_scope inlined = {.caller = caller,
                                       .function = caller->function,
                                       .name = keep(walk, call.name),
                                       .decl_line = call.start_line,
                                       .depth = caller->depth + 1,
                                       .call = position_at(walk, call.call_address),
                                       .is_wrapper = call.kind == walk->wrapper_kind};
        scope = add_scope(walk, inlined);
    }
    g_hash_table_insert(walk->inlined, GINT_TO_POINTER(index), (void *)scope);
    return scope;
}

static struct source_location locate(struct walk *walk, uint64_t address) {
    const struct inline_scope *scope = scope_of(walk, value_at(walk->calls, address), 0);
    if (scope)
        return (struct source_location){.scope = scope, .position = position_at(walk, address)};
    if (!walk->scopes->damaged_function)
        walk->scopes->damaged_function = walk->outermost->name;
    return (struct source_location){.scope = walk->outermost};
}

go_scopes *go_stacks_find(const struct go_table *table, const uint64_t *addresses, size_t count,
                          struct source_location *locations, size_t *scope_count) {
    go_scopes *scopes = g_new(go_scopes, 1);
    *scopes = (go_scopes){.owned = g_ptr_array_new_with_free_func(g_free),
                          .strings = g_string_chunk_new(4096)};
    g_autoptr(run_array) files = run_array_new();
    g_autoptr(run_array) lines = run_array_new();
    g_autoptr(run_array) calls = run_array_new();
    g_autoptr(GHashTable) inlined = g_hash_table_new(NULL, NULL);
    struct walk walk = {.table = table,
                        .scopes = scopes,
                        .scope_count = *scope_count,
                        .wrapper_kind = find_wrapper_kind(table),
                        .files = files,
                        .lines = lines,
                        .calls = calls,
                        .inlined = inlined};
    for (size_t i = 0; i < count;) {
        if (!go_table_find(table, addresses[i], &walk.function)) {
            i++;
            continue;
        }
        enter_function(&walk);
        for (; i < count && addresses[i] < walk.function.end; i++)
            locations[i] = locate(&walk, addresses[i]);
    }
    *scope_count = walk.scope_count;
    return scopes;
}

void go_scopes_free(go_scopes *scopes) {
    if (!scopes)
        return;
    g_ptr_array_unref(scopes->owned);
    g_string_chunk_free(scopes->strings);
    g_free(scopes);
}

const char *go_scopes_damaged_function(const go_scopes *scopes) {
    return scopes->damaged_function;
}
