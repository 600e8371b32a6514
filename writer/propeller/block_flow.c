#include "writer/propeller/block_flow.h"

#include "core/numbers.h"
#include "core/sorted.h"
#include "symbolizer/instructions.h"

struct counter {
    const block_array *blocks;
    const decoder *code;
    uint64_t *entered, *left;
    // Straight runs pass through the blocks between these two counts.
    uint128 *runs_starting, *runs_ending;
    struct count_table edges;
};

static size_t index_of(const struct counter *c, const struct mapped_block *block) {
    return block - c->blocks->items;
}

static const struct mapped_block *block_at(const struct counter *c, uint64_t address) {
    size_t started = COUNT_UP_TO(c->blocks->items, c->blocks->count, .address, address);
    const struct mapped_block *block = started ? &c->blocks->items[started - 1] : NULL;
    return block && address - block->address < block->size ? block : NULL;
}

// Empty blocks share the address of the block that they fall into. A jump may be aimed at any of
// them, so all count as run: one that was moved away as cold would cost two more jumps.
static const struct mapped_block *block_jumped_to(const struct counter *c, uint64_t address) {
    size_t first = COUNT_BELOW(c->blocks->items, c->blocks->count, .address, address);
    size_t end = COUNT_UP_TO(c->blocks->items, c->blocks->count, .address, address);
    if (first == end)
        return block_at(c, address);
    const struct mapped_block *block = &c->blocks->items[end - 1];
    for (; index_of(c, block) > first; block--)
        if (block[-1].function != block->function || !(block[-1].flags & BLOCK_CAN_FALL_THROUGH))
            break;
    return block;
}

// A return goes on in the block of its call, even if the call is that block's last instruction.
// Code without a map may also start right after a block.
static const struct mapped_block *block_returned_to(const struct counter *c, uint64_t address) {
    const struct mapped_block *block = block_at(c, address - 1);
    bool is_at_end = block && address == block->address + block->size;
    return is_at_end && !(block->flags & BLOCK_CAN_FALL_THROUGH) ? NULL : block;
}

static void add_edge(struct counter *c, size_t source, size_t target, uint64_t count) {
    count_table_add(&c->edges, &(struct count_row){.key = {source, target}, .value = {count}}, 1);
    add_weighted(&c->left[source], count, 1);
    add_weighted(&c->entered[target], count, 1);
}

// The kernel patches its own code. It jumps where its file has a nop, and returns where its file
// has a jump to a thunk.
static bool is_jump(const struct counter *c, const struct branch_count *branch) {
    struct instruction found;
    if (!decoder_at(c->code, branch->source, &found))
        return false;
    if (found.kind == INSTRUCTION_JUMP || found.kind == INSTRUCTION_CONDITIONAL)
        return !instruction_is_direct(&found) || found.target == branch->target;
    return found.kind == INSTRUCTION_NOP;
}

// The block in which control goes on after the branch, or NULL.
static const struct mapped_block *count_branch(struct counter *c,
                                               const struct branch_count *branch) {
    const struct mapped_block *source = block_at(c, branch->source);
    const struct mapped_block *target = block_jumped_to(c, branch->target);
    if (source && target && source->function == target->function && target->id != 0 &&
        is_jump(c, branch)) {
        add_edge(c, index_of(c, source), index_of(c, target), branch->count);
        return target;
    }
    if (source)
        c->left[index_of(c, source)] = MAX(c->left[index_of(c, source)], 1);
    if (target && target->address == branch->target &&
        (target->id == 0 || target->flags & BLOCK_IS_LANDING_PAD)) {
        add_weighted(&c->entered[index_of(c, target)], branch->count, 1);
        return target;
    }
    const struct mapped_block *caller = block_returned_to(c, branch->target);
    if (caller)
        c->entered[index_of(c, caller)] = MAX(c->entered[index_of(c, caller)], 1);
    return caller;
}

// Runs that the hardware made up, as across an interrupt, pass blocks that cannot fall through.
static uint32_t *number_stretches(const block_array *blocks) {
    uint32_t *stretches = g_new0(uint32_t, blocks->count);
    for (size_t i = 1; i < blocks->count; i++) {
        const struct mapped_block *before = &blocks->items[i - 1];
        bool goes_on =
            before->function == blocks->items[i].function && before->flags & BLOCK_CAN_FALL_THROUGH;
        stretches[i] = stretches[i - 1] + !goes_on;
    }
    return stretches;
}

static void count_branches(struct counter *c, const GArray *branches) {
    g_autofree uint32_t *stretches = number_stretches(c->blocks);
    for (size_t i = 0; i < branches->len; i++) {
        const struct branch_count *branch = &g_array_index(branches, struct branch_count, i);
        const struct mapped_block *first = count_branch(c, branch);
        const struct mapped_block *last = block_at(c, branch->next_source);
        if (!first || !last || first >= last ||
            stretches[index_of(c, first)] != stretches[index_of(c, last)])
            continue;
        c->runs_starting[index_of(c, first)] += branch->count;
        c->runs_ending[index_of(c, last)] += branch->count;
    }
    uint128 running = 0;
    for (size_t i = 0; i < c->blocks->count; i++) {
        running += c->runs_starting[i];
        running -= c->runs_ending[i];
        if (running)
            add_edge(c, i, i + 1, MIN(running, UINT64_MAX));
    }
}

fdotap_error *block_flow_count(const writer_job *job, const block_array *blocks,
                               struct block_flow *ret) {
    g_autoptr(decoder) code = NULL;
    TRY(decoder_open(job->binary, &code));
    g_autofree uint64_t *left = g_new0(uint64_t, blocks->count);
    g_autofree uint128 *runs_starting = g_new0(uint128, blocks->count);
    g_autofree uint128 *runs_ending = g_new0(uint128, blocks->count);
    struct counter c = {.blocks = blocks,
                        .code = code,
                        .entered = g_new0(uint64_t, blocks->count),
                        .left = left,
                        .runs_starting = runs_starting,
                        .runs_ending = runs_ending};
    count_branches(&c, job->branches);
    for (size_t i = 0; i < blocks->count; i++)
        c.entered[i] = MAX(c.entered[i], left[i]);
    *ret = (struct block_flow){.counts = c.entered, .edges = count_table_sorted(&c.edges)};
    count_table_deinit(&c.edges);
    return NULL;
}

void block_flow_deinit(struct block_flow *flow) {
    g_clear_pointer(&flow->counts, g_free);
    g_clear_pointer(&flow->edges, g_array_unref);
}
