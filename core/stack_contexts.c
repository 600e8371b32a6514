#include "core/stack_contexts.h"

#include "core/numbers.h"

enum { MAX_CONTEXT_DEPTH = 128 };

uint32_t stack_contexts_enter(struct stack_table *contexts, uint32_t caller,
                              uint64_t return_offset) {
    uint32_t known = stack_table_find(contexts, caller, return_offset);
    if (known)
        return known;
    // Innermost first, with the new frame at 0.
    uint64_t sites[MAX_CONTEXT_DEPTH + 1] = {return_offset};
    uint32_t numbers[MAX_CONTEXT_DEPTH + 1];
    size_t depth = 1;
    for (uint32_t frame = caller; frame && depth <= MAX_CONTEXT_DEPTH; depth++) {
        sites[depth] = stack_table_frame(contexts, frame)->site;
        numbers[depth] = frame;
        frame = stack_table_frame(contexts, frame)->caller;
    }
    for (size_t run = 1; 2 * run <= depth; run++)
        if (sites[run] == return_offset && memcmp(sites, sites + run, run * sizeof *sites) == 0)
            return numbers[run];
    if (depth > MAX_CONTEXT_DEPTH)
        caller = stack_table_enter_innermost(contexts, contexts, caller, MAX_CONTEXT_DEPTH / 2);
    return stack_table_enter(contexts, caller, return_offset);
}

// The values of a row with the key (context, from, to). The count in a context is added to both
// values of the root's row, whose TOTAL less twice its IN_CONTEXTS is then what has no context.
enum { TOTAL, IN_CONTEXTS };

static void add_count(struct count_batch *batch, struct count_table *table, uint32_t context,
                      uint64_t from, uint64_t to, uint64_t count) {
    if (from >= ADDRESS_OUTSIDE)
        return;
    *count_batch_next(batch, table) =
        (struct count_row){.key = {context, from, to}, .value = {count}};
    if (context)
        *count_batch_next(batch, table) =
            (struct count_row){.key = {STACK_ROOT, from, to}, .value = {count, count}};
}

static context_count_array *list_counts(const struct count_table *table) {
    g_autoptr(GArray) rows = count_table_sorted(table);
    context_count_array *counts = context_count_array_new();
    for (size_t i = 0; i < rows->len; i++) {
        const struct count_row *row = &g_array_index(rows, struct count_row, i);
        uint64_t taken = saturating_mul(row->value[IN_CONTEXTS], 2);
        if (row->value[TOTAL] > taken)
            context_count_array_append(counts,
                                       (struct context_count){.context = row->key[0],
                                                              .from = row->key[1],
                                                              .to = row->key[2],
                                                              .count = row->value[TOTAL] - taken});
    }
    return counts;
}

static calling_context_array *list_contexts(const struct stack_table *table) {
    calling_context_array *contexts = calling_context_array_new();
    calling_context_array_append(contexts, (struct calling_context){0});
    for (uint32_t i = 1; i <= stack_table_frame_count(table); i++) {
        const struct stack_frame *frame = stack_table_frame(table, i);
        struct calling_context context = {.caller = frame->caller,
                                          .return_offset = stack_word_offset(frame->site)};
        calling_context_array_append(contexts, context);
    }
    return contexts;
}

context_profile *context_profile_new(const struct recorded_binary *binary) {
    struct count_table ranges = {0}, branches = {0};
    struct count_batch range_batch = {0}, branch_batch = {0};
    for (size_t i = 0; i < binary->branches.capacity; i++) {
        const struct count_row *row = &binary->branches.slots[i];
        uint64_t count = row->value[BRANCH_COUNT];
        uint64_t target = row->key[BRANCH_TARGET], next_source = row->key[BRANCH_NEXT_SOURCE];
        if (!count)
            continue;
        add_count(&branch_batch, &branches, STACK_ROOT, row->key[BRANCH_SOURCE], target, count);
        if (next_source < ADDRESS_OUTSIDE)
            add_count(&range_batch, &ranges, STACK_ROOT, target, next_source, count);
    }

    struct stack_table table = stack_table_canonical(&binary->contexts);
    uint64_t factor = MAX(table.unit / MAX(binary->branch_weight.unit, 1), 1);
    for (size_t i = 0; i < table.rows.capacity; i++) {
        const struct count_row *row = &table.rows.slots[i];
        uint64_t count = saturating_mul(row->value[0], factor);
        uint32_t context = stack_word_number(row->key[STACK_ROW_PLACE]);
        uint64_t source = stack_word_offset(row->key[STACK_ROW_PLACE]);
        if (!count)
            continue;
        add_count(&branch_batch, &branches, context, source, row->key[STACK_ROW_TARGET], count);
        add_count(&range_batch, &ranges, context, row->key[STACK_ROW_START], source, count);
    }
    count_batch_flush(&range_batch);
    count_batch_flush(&branch_batch);

    context_profile *profile = g_new(context_profile, 1);
    *profile = (context_profile){.contexts = list_contexts(&table),
                                 .ranges = list_counts(&ranges),
                                 .branches = list_counts(&branches)};
    stack_table_deinit(&table);
    count_table_deinit(&ranges);
    count_table_deinit(&branches);
    return profile;
}

void context_profile_free(context_profile *profile) {
    if (!profile)
        return;
    calling_context_array_free(profile->contexts);
    context_count_array_free(profile->ranges);
    context_count_array_free(profile->branches);
    g_free(profile);
}
