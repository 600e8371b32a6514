// Builds the tree that GCC would have seen when it read a profile: before it split functions,
// cloned them or promoted their indirect calls.
#include "writer/sample/recipes.h"

#include "core/log.h"
#include "core/numbers.h"
#include "core/text.h"
#include "writer/sample/gcc_lines.h"
#include "writer/sample/names.h"

#include <string.h>

// The calls from one scope to the part that was split off its function.
struct part_call {
    const struct inline_scope *part, *caller;
    bool is_nested; // The caller lies in a part itself.
    uint64_t count;
};

// An indirect call in the source.
struct call_site {
    const struct inline_scope *scope;
    uint64_t place;
    uint32_t column;
};

struct builder {
    const executed_code *code;
    sample_profile *profile;
    const struct inline_scope **scopes; // Those that have a node, by index.
    struct sample_node **nodes;         // Likewise. Each out-of-line copy has its own.
    GArray *indirect_sites;             // struct call_site, sorted.
    GArray *part_calls;                 // struct part_call.
};

static const char *symbol_of(const executed_code *code, const struct inline_scope *scope) {
    const struct symbol *symbol = symbols_function_at(code->symbols, scope->function->entry);
    return symbol ? symbol->name : "";
}

static bool have_one_stem(const char *a, const char *b) {
    size_t length = name_stem_length(a);
    return length == name_stem_length(b) && memcmp(a, b, length) == 0;
}

// Only the symbol tells target clones apart, and has the mangled name of a function with internal
// linkage. But the linker may have folded the function with others.
static const char *full_name(const executed_code *code, const struct inline_scope *scope) {
    const char *name = inline_scope_name(scope);
    const struct symbol *symbol =
        scope->caller ? NULL : symbols_function_at(code->symbols, scope->function->entry);
    if (!symbol)
        return name;
    for (uint32_t i = 0; i < symbol->alias_count; i++)
        if (have_one_stem(symbol->aliases[i].name, name))
            return symbol->aliases[i].name;
    return !scope->linkage_name && g_str_has_prefix(symbol->name, "_Z") ? symbol->name : name;
}

static const char *name_of(struct builder *builder, const struct inline_scope *scope) {
    const char *name = full_name(builder->code, scope);
    size_t length;
    name = name_in_gcc(name, builder->profile->encoding.gcov_version, &length);
    return name[length] ? sample_profile_string(builder->profile, name, length) : name;
}

static bool same_function(const struct inline_scope *a, const struct inline_scope *b) {
    return first_line(a) == first_line(b) &&
           strcmp(inline_scope_name(a), inline_scope_name(b)) == 0;
}

// GCC splits f into a head and f.part.0, and may inline the part again, as a call on f's own line.
static bool is_rejoined_part(const struct inline_scope *scope) {
    return scope->caller && scope->call.line == first_line(scope) &&
           same_function(scope, scope->caller);
}

static bool is_in_part(const executed_code *code, const struct inline_scope *scope) {
    return strstr(symbol_of(code, scope), ".part.");
}

// In strict DWARF 2, f.cold looks like a function of its own.
static bool is_cold_part(const executed_code *code, const struct inline_scope *scope) {
    return g_str_has_suffix(symbol_of(code, scope), ".cold");
}

static struct sample_node *node_of(struct builder *builder, const struct inline_scope *scope) {
    struct sample_node **node = &builder->nodes[scope->index];
    if (*node)
        return *node;
    builder->scopes[scope->index] = scope;
    struct sample_node *parent =
        scope->caller ? node_of(builder, scope->caller) : &builder->profile->top;
    if (is_rejoined_part(scope))
        return *node = parent;
    uint64_t place = scope->caller ? gcc_place(scope->caller, &scope->call) : 0;
    return *node = sample_node_add_child(parent, place, name_of(builder, scope));
}

// GCC 16 gives a block without statements the count of any assignment whose value passes through
// it, so one hot assignment can make a hundred cold blocks hot. Its block needs only one count.
static void add_lines(struct builder *builder) {
    g_autoptr(GArray) lines = gcc_count_lines(builder->code);
    bool is_sparing = builder->profile->encoding.gcov_version == 3;
    for (guint i = 0; i < lines->len; i++) {
        const struct line_count *line = &g_array_index(lines, struct line_count, i);
        if (!(is_sparing && line->is_repeated && line->count && place_line(line->place)))
            sample_node_add_record(node_of(builder, line->scope), line->place, line->count);
    }
}

static int compare_sites(const void *left, const void *right) {
    const struct call_site *a = left, *b = right;
    return COMPARE(a->scope->index, b->scope->index) ?: COMPARE(a->place, b->place) ?: COMPARE(a->column, b->column);
}

static struct call_site site_at(const struct inline_scope *scope,
                                const struct source_position *position) {
    return (struct call_site){scope, gcc_place(scope, position), position->column};
}

// An indirect jump may be a tail call.
static void find_indirect_sites(struct builder *builder) {
    const executed_code *code = builder->code;
    for (size_t i = 0; i < code->stacks->count; i++) {
        const struct counted_instruction *instruction = instruction_at(code, i);
        const struct source_location *location = &code->stacks->locations[i];
        if (location->scope && !instruction->is_direct &&
            (instruction->kind == INSTRUCTION_CALL || instruction->kind == INSTRUCTION_JUMP)) {
            struct call_site site = site_at(location->scope, &location->position);
            g_array_append_val(builder->indirect_sites, site);
        }
    }
    g_array_sort(builder->indirect_sites, compare_sites);
}

static bool is_indirect(const struct builder *builder, struct call_site site) {
    return g_array_binary_search(builder->indirect_sites, &site, compare_sites, NULL);
}

static void add_target(struct builder *builder, struct call_site site, const char *name,
                       uint64_t count) {
    struct sample_node *caller = node_of(builder, site.scope);
    sample_node_add_record(caller, site.place, 0);
    sample_node_add_call(caller, site.place, name, count);
}

// GCC wants targets for indirect calls only, but those include the ones it made direct last time.
static void add_call(struct builder *builder, struct counted_branch branch) {
    const executed_code *code = builder->code;
    const struct inline_scope *callee = function_at(code, branch.target);
    if (!callee || callee->function->entry != address_at(code, branch.target) ||
        is_cold_part(code, callee))
        return;
    const struct source_location *from =
        branch.source == NO_INSTRUCTION ? NULL : &code->stacks->locations[branch.source];
    const struct inline_scope *caller = from ? from->scope : NULL;
    if (caller && caller->function == callee->function &&
        is_jump(instruction_at(code, branch.source)))
        return; // A loop that starts at the entry.
    struct sample_node *target = node_of(builder, callee);
    target->head = saturating_add(target->head, branch.count);
    if (!caller)
        return;
    struct call_site site = site_at(caller, &from->position);
    struct part_call call = {callee, caller, .count = branch.count};
    if (is_indirect(builder, site)) {
        add_target(builder, site, target->name, branch.count);
    } else if (same_function(caller, callee) && caller->function != callee->function &&
               is_in_part(code, callee)) {
        call.is_nested = is_in_part(code, caller);
        g_array_append_val(builder->part_calls, call);
    }
}

static uint64_t first_count(const struct sample_node *node) {
    const struct sample_record *first = NULL;
    for (uint32_t i = 0; i < node->record_count; i++)
        if (!first || node->records[i].place < first->place)
            first = &node->records[i];
    return first ? first->count : 0;
}

// A target that was promoted and then inlined leaves no branch. Without it, GCC would promote the
// most common of the other targets.
static void add_inlined_targets(struct builder *builder) {
    for (size_t i = 0; i < builder->code->stacks->scope_count; i++) {
        const struct inline_scope *scope = builder->scopes[i];
        if (!scope || !scope->caller || is_rejoined_part(scope))
            continue;
        struct call_site site = site_at(scope->caller, &scope->call);
        if (is_indirect(builder, site) && first_count(builder->nodes[i]))
            add_target(builder, site, builder->nodes[i]->name, first_count(builder->nodes[i]));
    }
}

static void estimate_heads(struct builder *builder) {
    const executed_code *code = builder->code;
    for (uint32_t i = 0; i < code->stacks->count; i++) {
        const struct inline_scope *scope = function_at(code, i);
        if (scope && scope->function->entry == address_at(code, i) && !is_in_part(code, scope) &&
            !is_cold_part(code, scope))
            node_of(builder, scope)->head = executed_code_estimate_calls(code, i);
    }
}

static uint64_t share_of(uint64_t count, uint64_t part, uint64_t whole) {
    return ((unsigned __int128)count * part + whole - 1) / whole;
}

static void copy_share(struct sample_node *into, const struct sample_node *from, uint64_t part,
                       uint64_t whole) {
    for (uint32_t i = 0; i < from->record_count; i++)
        sample_node_add_record(into, from->records[i].place,
                               share_of(from->records[i].count, part, whole));
    for (uint32_t i = 0; i < from->call_count; i++)
        sample_node_add_call(into, from->calls[i].place, from->calls[i].target,
                             share_of(from->calls[i].count, part, whole));
    for (uint32_t i = 0; i < from->child_count; i++) {
        const struct sample_node *child = from->children[i];
        copy_share(sample_node_add_child(into, child->place, child->name), child, part, whole);
    }
}

static int compare_part_calls(const void *left, const void *right) {
    const struct part_call *a = left, *b = right;
    return COMPARE(b->is_nested, a->is_nested) ?: COMPARE(a->part->index, b->part->index) ?: COMPARE(a->caller->index, b->caller->index);
}

// Only the head of a split function gets inlined. GCC would inline it whole and find no counts for
// the rest, so each instance gets its share of the part. Other callers keep theirs out of line.
static void rejoin_parts(struct builder *builder) {
    GArray *calls = builder->part_calls;
    g_array_sort(calls, compare_part_calls);
    g_autofree uint64_t *given = g_new0(uint64_t, builder->code->stacks->scope_count);
    for (guint i = 0; i < calls->len;) {
        struct part_call call = g_array_index(calls, struct part_call, i++);
        for (; i < calls->len &&
               !compare_part_calls(&call, &g_array_index(calls, struct part_call, i));
             i++)
            add_weighted(&call.count, g_array_index(calls, struct part_call, i).count, 1);
        const struct sample_node *part = node_of(builder, call.part);
        copy_share(node_of(builder, call.caller), part, call.count, part->head);
        add_weighted(&given[call.part->index], call.count, 1);
    }
    for (size_t i = 0; i < builder->code->stacks->scope_count; i++) {
        struct sample_node *part = builder->nodes[i];
        if (!given[i])
            continue;
        struct sample_node *rest = sample_node_add_child(&builder->profile->top, 0, part->name);
        rest->head = part->head - given[i];
        if (rest->head)
            copy_share(rest, part, rest->head, part->head);
        part->name = "";
        builder->nodes[i] = rest;
    }
}

// Version 3 tells static functions of one name apart by their files' base names, provided that the
// names differ by a suffix that GCC drops. Others get no file, and so survive a move.
static void tell_twins_apart(struct builder *builder) {
    g_autoptr(GHashTable) file_of_name =
        g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GHashTable) ambiguous = g_hash_table_new(g_str_hash, g_str_equal);
    for (int is_renaming = 0; is_renaming <= 1; is_renaming++) {
        for (size_t i = 0; i < builder->code->stacks->scope_count; i++) {
            const struct inline_scope *scope = builder->scopes[i];
            if (!scope || scope->caller || !scope->decl_file)
                continue;
            struct sample_node *node = builder->nodes[i];
            g_autofree char *file = g_path_get_basename(scope->decl_file);
            const char *known = g_hash_table_lookup(file_of_name, node->name);
            if (is_renaming && g_hash_table_contains(ambiguous, node->name)) {
                g_autofree char *name =
                    g_strdup_printf("%s.lto_priv.%u", node->name, g_str_hash(file));
                node->name = sample_profile_string(builder->profile, name, strlen(name));
                node->file = sample_profile_string(builder->profile, file, strlen(file));
            } else if (!known) {
                g_hash_table_insert(file_of_name, (void *)node->name, g_steal_pointer(&file));
            } else if (strcmp(known, file) != 0) {
                g_hash_table_add(ambiguous, (void *)node->name);
            }
        }
    }
}

// GCC 16.2 drops the counts of functions that a unit lacks before it makes target clones, and seeks
// those of a clone by its own name afterwards. No name gets through both steps.
static void warn_of_target_clones(const struct builder *builder) {
    const struct sample_node *top = &builder->profile->top;
    for (uint32_t i = 0; i < top->child_count; i++) {
        const char *name = top->children[i]->name;
        size_t length = name_stem_length(name);
        if (!name[length])
            continue;
        g_autofree char *default_clone = g_strdup_printf("%.*s.default", (int)length, name);
        if (symbols_function_named(builder->code->symbols, default_clone)) {
            g_autofree char *printable = text_printable(name);
            log_warning("%s: GCC 16.2 finds no counts for target_clones such as %s, and takes them "
                        "for cold; compile their files with -fprofile-partial-training",
                        builder->code->path, printable);
            return;
        }
    }
}

static bool is_useless(const struct sample_node *node, unsigned depth, void *context) {
    return !*node->name || (depth == 0 && !node->total);
}

// GCC 16 takes a count of 0 for unknown, and guesses. It believes a 1.
static void lift_zeros(struct sample_node *node) {
    for (uint32_t i = 0; i < node->record_count; i++)
        node->records[i].count = MAX(node->records[i].count, 1);
    for (uint32_t i = 0; i < node->child_count; i++)
        lift_zeros(node->children[i]);
}

sample_profile *gcc_profile_of(const executed_code *code, uint32_t gcov_version) {
    sample_profile *profile =
        sample_profile_new((struct sample_encoding){SAMPLE_GCOV, gcov_version});
    size_t scope_count = code->stacks->scope_count;
    g_autofree const struct inline_scope **scopes =
        g_new0(const struct inline_scope *, scope_count);
    g_autofree struct sample_node **nodes = g_new0(struct sample_node *, scope_count);
    g_autoptr(GArray) indirect_sites = g_array_new(false, false, sizeof(struct call_site));
    g_autoptr(GArray) part_calls = g_array_new(false, false, sizeof(struct part_call));
    struct builder builder = {code, profile, scopes, nodes, indirect_sites, part_calls};
    add_lines(&builder);
    find_indirect_sites(&builder);
    for (guint i = 0; i < code->branches->len; i++)
        add_call(&builder, g_array_index(code->branches, struct counted_branch, i));
    if (code->is_estimated)
        estimate_heads(&builder);
    else
        add_inlined_targets(&builder);
    rejoin_parts(&builder);
    if (gcov_version == 3)
        tell_twins_apart(&builder);

    // Within one copy of a function a place keeps its largest count. The copies then add up.
    for (uint32_t i = 0; i < profile->top.child_count; i++)
        sample_node_normalize(profile->top.children[i], RECORDS_KEEP_LARGEST);
    sample_node_normalize(&profile->top, RECORDS_ADD);
    sample_node_sum_totals(&profile->top);
    sample_node_remove(&profile->top, is_useless, NULL);
    if (gcov_version == 3 && !code->is_estimated)
        lift_zeros(&profile->top);
    if (gcov_version == 3)
        warn_of_target_clones(&builder);
    return profile;
}
