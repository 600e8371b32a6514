#include "writer/sample/recipes.h"

#include "core/numbers.h"
#include "symbolizer/instructions.h"
#include "writer/sample/names.h"

#include <stdlib.h>
#include <string.h>

struct builder {
    const executed_code *code;
    sample_profile *profile;
    struct sample_node **nodes; // By scope. Normalizing adds up those of one name and place.
    const char *producer;       // The last one seen, and its release.
    unsigned release;
};

// "GNU C17 12.2.0 -O2", or "GNU GIMPLE 12.2.0" after LTO. The assembler's is "GNU AS 2.40".
unsigned gcc_release(const char *producer) {
    if (!g_str_has_prefix(producer, "GNU ") || g_str_has_prefix(producer, "GNU AS "))
        return 0;
    for (const char *space = producer; (space = strchr(space + 1, ' '));)
        if (g_ascii_isdigit(space[1]))
            return strtoul(space + 1, NULL, 10);
    return 0;
}

static unsigned release_of(struct builder *builder, const struct inline_scope *scope) {
    if (scope->function->producer != builder->producer) {
        builder->producer = scope->function->producer;
        builder->release = gcc_release(builder->producer);
    }
    return builder->release;
}

struct discriminator {
    uint32_t base, multiplicity, copy;
};

static struct discriminator decode_discriminator(struct builder *builder,
                                                 const struct inline_scope *scope, uint32_t bits) {
    unsigned release = release_of(builder, scope);
    if (release >= 16)
        return (struct discriminator){bits & 0xff, (bits >> 8 & 0x7f) ?: 1, bits >> 15 & 0x7ff};
    // Older releases number their blocks after they have read the profile, and keep only the last
    // record of a line.
    return (struct discriminator){release >= 13 ? bits & 0xffff : 0, 1, 0};
}

static uint64_t place_of(struct builder *builder, const struct inline_scope *scope,
                         const struct source_position *position) {
    return sample_place(line_offset(scope, position->line),
                        decode_discriminator(builder, scope, position->discriminator).base);
}

// g++ gives functions with internal linkage no linkage name, but their symbols have it.
static const char *name_of(struct builder *builder, const struct inline_scope *scope) {
    const char *name = inline_scope_name(scope);
    if (!scope->caller && !scope->linkage_name) {
        const struct symbol *symbol =
            symbols_function_at(builder->code->symbols, scope->function->entry);
        if (symbol && (g_str_has_prefix(symbol->name, "_Z") || !*name))
            name = symbol->name;
    }
    size_t length = name == scope->name ? strlen(name) : name_stem_length(name);
    return name[length] ? sample_profile_string(builder->profile, name, length) : name;
}

// GCC splits f into a head and f.part.0, and may inline the part again, as a call of f on f's line.
static bool is_rejoined_part(const struct inline_scope *scope) {
    return scope->caller && scope->call.line == scope->caller->decl_line &&
           strcmp(inline_scope_name(scope), inline_scope_name(scope->caller)) == 0;
}

static struct sample_node *node_of(struct builder *builder, const struct inline_scope *scope) {
    struct sample_node **node = &builder->nodes[scope->index];
    if (*node)
        return *node;
    struct sample_node *parent =
        scope->caller ? node_of(builder, scope->caller) : &builder->profile->top;
    if (is_rejoined_part(scope))
        return *node = parent;
    uint64_t place = scope->caller ? place_of(builder, scope->caller, &scope->call) : 0;
    return *node = sample_node_add_child(parent, place, name_of(builder, scope));
}

static void add_instructions(struct builder *builder) {
    const executed_code *code = builder->code;
    for (size_t i = 0; i < code->stacks->count; i++) {
        const struct source_location *location = &code->stacks->locations[i];
        if (!location->scope || !location->position.line)
            continue;
        struct discriminator parts =
            decode_discriminator(builder, location->scope, location->position.discriminator);
        sample_node_add_record(node_of(builder, location->scope),
                               place_of(builder, location->scope, &location->position),
                               saturating_mul(instruction_at(code, i)->count, parts.multiplicity));
    }
}

static void add_calls(struct builder *builder) {
    const executed_code *code = builder->code;
    for (guint i = 0; i < code->branches->len; i++) {
        struct counted_branch branch = g_array_index(code->branches, struct counted_branch, i);
        const struct inline_scope *callee = function_at(code, branch.target);
        if (!callee || callee->function->entry != address_at(code, branch.target))
            continue;
        struct sample_node *target = node_of(builder, callee);
        target->head = saturating_add(target->head, branch.count);
        if (branch.source == NO_INSTRUCTION || !code->stacks->locations[branch.source].scope ||
            instruction_at(code, branch.source)->is_direct)
            continue;
        const struct source_location *site = &code->stacks->locations[branch.source];
        struct sample_node *caller = node_of(builder, site->scope);
        uint64_t place = place_of(builder, site->scope, &site->position);
        sample_node_add_record(caller, place, 0);
        sample_node_add_call(caller, place, target->name, branch.count);
    }
}

static void estimate_heads(struct builder *builder) {
    const executed_code *code = builder->code;
    for (uint32_t i = 0; i < code->stacks->count; i++) {
        const struct inline_scope *scope = function_at(code, i);
        if (scope && scope->function->entry == address_at(code, i))
            node_of(builder, scope)->head = executed_code_estimate_calls(code, i);
    }
}

static bool is_useless(const struct sample_node *node, unsigned depth, void *context) {
    return !*node->name || (depth == 0 && !node->total);
}

fdotap_error *gcc_profile_of(const executed_code *code, uint32_t gcov_version,
                             sample_profile **ret) {
    g_autoptr(sample_profile) profile =
        sample_profile_new((struct sample_encoding){SAMPLE_GCOV, gcov_version});
    g_autofree struct sample_node **nodes = g_new0(struct sample_node *, code->stacks->scope_count);
    struct builder builder = {code, profile, nodes};
    add_instructions(&builder);
    add_calls(&builder);
    if (code->is_estimated)
        estimate_heads(&builder);
    for (uint32_t i = 0; i < profile->top.child_count; i++)
        sample_node_normalize(profile->top.children[i], RECORDS_KEEP_LARGEST);
    sample_node_normalize(&profile->top, RECORDS_ADD);
    sample_node_sum_totals(&profile->top);
    sample_node_remove(&profile->top, is_useless, NULL);
    *ret = g_steal_pointer(&profile);
    return NULL;
}
