#include "writer/go/calls.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/go_stacks.h"
#include "symbolizer/instructions.h"
#include "writer/go/wrappers.h"

DEFINE_ARRAY(address_array, uint64_t);

// One inlined copy of a function. Both counts are at least the number of its calls: the first is
// higher where its code is interleaved with its caller's, and the second where it has a loop.
struct inlined_body {
    const struct inline_scope *scope;
    uint64_t entries;  // How often control came into it from outside.
    uint64_t busiest;  // How often its busiest instruction ran.
    uint32_t callable; // 1 + its index among the functions, or 0 until it has one.
};

struct counter {
    const writer_job *job;
    const decoder *code;
    // Every end of a branch, and every address at which the inline stack changes in the functions
    // around those. So the code between two of them has one stack and one count.
    const address_array *points;
    const struct source_location *locations;
    struct inlined_body *bodies; // By the index of the scope.
    go_callable_array *functions;
    GHashTable *lines;      // A line_key to the count of its busiest instruction.
    GHashTable *numbers[2]; // For wrappers and for the rest: a name to 1 + its index.
    struct count_table edges;
};

static void sort_unique(address_array *addresses) {
    g_array_sort(&addresses->raw, compare_uint64);
    size_t kept = 0;
    for (size_t i = 0; i < addresses->count; i++)
        if (!kept || addresses->items[kept - 1] != addresses->items[i])
            addresses->items[kept++] = addresses->items[i];
    g_array_set_size(&addresses->raw, kept);
}

static const struct branch_count *branch_at(const writer_job *job, size_t index) {
    return &g_array_index(job->branches, struct branch_count, index);
}

static void add_changes(address_array *points, struct go_runs runs, uint64_t end) {
    while (go_runs_next(&runs))
        if (runs.end < end)
            address_array_append(points, runs.end);
}

static address_array *find_points(const writer_job *job, const struct go_table *table) {
    address_array *points = address_array_new();
    for (size_t i = 0; i < job->branches->len; i++) {
        address_array_append(points, branch_at(job, i)->source);
        address_array_append(points, branch_at(job, i)->target);
        address_array_append(points, branch_at(job, i)->next_source);
    }
    sort_unique(points);
    uint64_t covered = 0;
    for (size_t i = 0, count = points->count; i < count; i++) {
        struct go_function function;
        if (points->items[i] < covered || !go_table_find(table, points->items[i], &function))
            continue;
        covered = function.end;
        add_changes(points, go_function_runs(table, &function, GO_INLINED_CALL), function.end);
        add_changes(points, go_function_runs(table, &function, GO_LINE), function.end);
    }
    sort_unique(points);
    return points;
}

static size_t point_of(const struct counter *c, uint64_t address) {
    return COUNT_BELOW(c->points->items, c->points->count, , address);
}

static bool in_one_function(const struct inline_scope *a, const struct inline_scope *b) {
    return a && b && a->function == b->function;
}

static uint32_t callable_of(struct counter *c, const struct inline_scope *scope) {
    struct inlined_body *body = &c->bodies[scope->index];
    GHashTable *numbers = c->numbers[scope->is_wrapper];
    if (!body->callable)
        body->callable = GPOINTER_TO_UINT(g_hash_table_lookup(numbers, scope->name));
    if (!body->callable) {
        go_callable_array_append(c->functions,
                                 (struct go_callable){.name = scope->name,
                                                      .start_line = scope->decl_line,
                                                      .is_wrapper = scope->is_wrapper});
        body->callable = c->functions->count;
        g_hash_table_insert(numbers, (char *)scope->name, GUINT_TO_POINTER(body->callable));
    }
    return body->callable - 1;
}

// An inlined wrapper is passed over, as Go's own stacks do.
static void add_edge(struct counter *c, struct source_location site,
                     const struct inline_scope *callee, uint64_t count) {
    while (site.scope->is_wrapper && site.scope->caller)
        site = (struct source_location){.scope = site.scope->caller, .position = site.scope->call};
    uint32_t caller = callable_of(c, site.scope);
    struct count_row row = {.key = {caller, site.position.line, callable_of(c, callee)},
                            .value = {count}};
    count_table_add(&c->edges, &row, 1);
    if (!c->functions->items[caller].file)
        c->functions->items[caller].file = site.position.file;
}

// Control passed between two scopes of one function, and so entered all that lie around `to` alone.
static void cross(struct counter *c, const struct inline_scope *from, const struct inline_scope *to,
                  uint64_t count) {
    while (from != to) {
        if (from->depth > to->depth) {
            from = from->caller;
            continue;
        }
        add_weighted(&c->bodies[to->index].entries, count, 1);
        to = to->caller;
    }
}

// A function that has grown its stack jumps back to its own entry, which is no call.
static void count_branch(struct counter *c, const struct branch_count *branch) {
    struct source_location from = c->locations[point_of(c, branch->source)];
    const struct inline_scope *to = c->locations[point_of(c, branch->target)].scope;
    struct instruction found;
    if (!from.scope || !to || !decoder_at(c->code, branch->source, &found))
        return;
    bool is_jump = found.kind == INSTRUCTION_JUMP || found.kind == INSTRUCTION_CONDITIONAL;
    if (is_jump && in_one_function(from.scope, to)) {
        cross(c, from.scope, to, branch->count);
    } else if ((is_jump || found.kind == INSTRUCTION_CALL) &&
               branch->target == to->function->entry) {
        const struct inline_scope *callee = to;
        while (callee->caller)
            callee = callee->caller;
        add_edge(c, from, callee, branch->count);
        cross(c, callee, to, branch->count);
    }
}

// GLib hashes only the lower half.
static void *line_key(const struct inline_scope *scope, uint32_t line) {
    return GSIZE_TO_POINTER((uint64_t)line << 32 | (scope->index ^ line << 16));
}

static uint64_t line_count(const struct counter *c, const struct inline_scope *scope,
                           uint32_t line) {
    return GPOINTER_TO_SIZE(g_hash_table_lookup(c->lines, line_key(scope, line)));
}

static void count_code(struct counter *c, const struct source_location *at, uint64_t count) {
    if (count > line_count(c, at->scope, at->position.line))
        g_hash_table_insert(c->lines, line_key(at->scope, at->position.line),
                            GSIZE_TO_POINTER(count));
    for (const struct inline_scope *scope = at->scope; scope; scope = scope->caller) {
        struct inlined_body *body = &c->bodies[scope->index];
        body->scope = scope;
        body->busiest = MAX(body->busiest, count);
    }
}

static void count_straight_runs(struct counter *c) {
    size_t count = c->points->count;
    g_autofree uint128 *starting = g_new0(uint128, count);
    g_autofree uint128 *ending = g_new0(uint128, count);
    for (size_t i = 0; i < c->job->branches->len; i++) {
        const struct branch_count *branch = branch_at(c->job, i);
        size_t first = point_of(c, branch->target), last = point_of(c, branch->next_source);
        if (first <= last && in_one_function(c->locations[first].scope, c->locations[last].scope)) {
            starting[first] += branch->count;
            ending[last] += branch->count;
        }
    }
    uint128 running = 0;
    for (size_t i = 0; i < count; i++) {
        const struct inline_scope *scope = c->locations[i].scope;
        if (running && in_one_function(c->locations[i - 1].scope, scope))
            cross(c, c->locations[i - 1].scope, scope, MIN(running, UINT64_MAX));
        running += starting[i];
        if (running && scope)
            count_code(c, &c->locations[i], MIN(running, UINT64_MAX));
        running -= ending[i];
    }
}

// Where the body has a loop, the line of the call bounds the count in place of the body's own code.
static uint64_t inlined_calls(const struct counter *c, const struct inlined_body *body) {
    if (body->busiest <= body->entries)
        return body->busiest;
    uint64_t at_call = line_count(c, body->scope->caller, body->scope->call.line);
    return at_call ? MIN(at_call, body->entries) : body->entries;
}

static void add_inlined_edges(struct counter *c, size_t scope_count) {
    for (size_t i = 0; i < scope_count; i++) {
        const struct inlined_body *body = &c->bodies[i];
        const struct inline_scope *scope = body->scope;
        if (!scope || !scope->caller || scope->is_wrapper || !body->entries)
            continue;
        struct source_location site = {.scope = scope->caller, .position = scope->call};
        add_edge(c, site, scope, inlined_calls(c, body));
    }
}

fdotap_error *go_calls_count(const writer_job *job, const struct go_table *table, go_calls **ret) {
    g_autoptr(decoder) code = NULL;
    TRY(decoder_open(job->binary, &code));
    g_autoptr(address_array) points = find_points(job, table);
    g_autofree struct source_location *locations = g_new0(struct source_location, points->count);
    size_t scope_count = 0;
    g_autoptr(go_scopes) scopes =
        go_stacks_find(table, points->items, points->count, locations, &scope_count);
    if (go_scopes_damaged_function(scopes))
        return error_with_hint(error_new(FDOTAP_ERR_MALFORMED,
                                         "%s: cannot read the inlined calls of %s in Go's table",
                                         job->binary->path, go_scopes_damaged_function(scopes)),
                               "copy or build the file again; fdotap knows the tables of Go 1.20 "
                               "to 1.26");
    g_autofree struct inlined_body *bodies = g_new0(struct inlined_body, scope_count);
    g_autoptr(GHashTable) plain = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) wrappers = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) lines = g_hash_table_new(NULL, NULL);
    struct counter c = {.job = job,
                        .code = code,
                        .points = points,
                        .locations = locations,
                        .bodies = bodies,
                        .functions = go_callable_array_new(),
                        .lines = lines,
                        .numbers = {plain, wrappers}};
    for (size_t i = 0; i < job->branches->len; i++)
        count_branch(&c, branch_at(job, i));
    count_straight_runs(&c);
    add_inlined_edges(&c, scope_count);

    go_calls *calls = g_new(go_calls, 1);
    *calls = (go_calls){.functions = c.functions,
                        .edges = count_table_sorted(&c.edges),
                        .scopes = g_steal_pointer(&scopes)};
    count_table_deinit(&c.edges);
    go_calls_skip_wrappers(calls);
    *ret = calls;
    return NULL;
}

void go_calls_free(go_calls *calls) {
    if (!calls)
        return;
    go_callable_array_free(calls->functions);
    g_array_unref(calls->edges);
    go_scopes_free(calls->scopes);
    g_free(calls);
}
