#include "collector/aggregate/call_stacks.h"

void call_stacks_deinit(struct call_stacks *stacks) {
    g_clear_pointer(&stacks->contexts, calling_contexts_free);
}

static size_t table_limit(const struct call_stacks *stacks) {
    return stacks->is_live ? 1 << 19 : 1 << 22;
}

static uint64_t site_of(struct recorded_binary *sampled, const struct code_span *span,
                        uint64_t return_address) {
    uint64_t offset = code_span_offset(span, return_address);
    if (!span->binary || offset >> STACK_OFFSET_BITS)
        return stack_word(STACK_NO_BINARY, 0);
    if (span->binary == sampled)
        return stack_word(STACK_OWN_BINARY, offset);
    return stack_word(
        stack_table_other_binary(&sampled->stacks, &span->binary->id, span->binary->path), offset);
}

static void count_instruction(struct code_map *code, uint64_t ip, const struct callers *callers,
                              uint64_t weight, size_t limit) {
    const struct code_span *span = code_map_find(code, ip);
    if (!span || !span->binary || code_span_offset(span, ip) >> STACK_OFFSET_BITS)
        return;
    struct recorded_binary *binary = span->binary;
    uint64_t offset = code_span_offset(span, ip);
    uint32_t frame = STACK_ROOT;
    for (size_t i = callers->count; i-- > 0;) {
        uint64_t address = callers->items[i].return_address;
        uint64_t site = site_of(binary, code_map_find(code, address - 1), address);
        frame = stack_table_enter(&binary->stacks, frame, site);
    }
    if (frame == STACK_ROOT)
        return;
    struct count_row row = {.key = {stack_word(frame, offset)}, .value = {weight}};
    count_table_add(&binary->stacks.rows, &row, 1);
    stack_table_limit(&binary->stacks, limit);
}

static bool has_probes_at(struct code_map *code, uint64_t address) {
    const struct code_span *span = code_map_find(code, address);
    return span && span->file && code_file_has_probes(span->file);
}

static bool shows_probes(struct code_map *code, uint64_t ip, const struct callers *callers) {
    for (size_t i = 0; i < callers->count; i++)
        if (has_probes_at(code, callers->items[i].return_address - 1))
            return true;
    return has_probes_at(code, ip);
}

void call_stacks_count(struct call_stacks *stacks, struct code_map *code,
                       const struct sample_event *sample, size_t skipped, uint64_t sample_weight,
                       uint64_t branch_weight) {
    const struct stack_copy *copy = sample_next_stack_copy(sample, NULL);
    if (sample->in_kernel || !sample->mode)
        return;
    struct callers callers;
    if (copy)
        unwind_copy(code, copy, sample->chain, &callers);
    else
        unwind_chain(code, sample->chain, &callers);
    if (!copy || copy->position == 0)
        count_instruction(code, sample->ip, &callers, sample_weight, table_limit(stacks));

    if (sample->branch_count && !stacks->contexts && shows_probes(code, sample->ip, &callers))
        stacks->contexts = calling_contexts_new(table_limit(stacks));
    if (!sample->branch_count || !stacks->contexts)
        return;
    if (sample->mode == RECORDED_LOOKAHEAD)
        calling_contexts_count_trace(stacks->contexts, code, sample, &callers, branch_weight);
    else
        calling_contexts_count_sample(stacks->contexts, code, sample->branches + skipped,
                                      sample->branch_count - skipped, &callers, branch_weight);
}
