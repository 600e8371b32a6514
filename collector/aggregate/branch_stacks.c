#include "collector/aggregate/branch_stacks.h"

#include "core/numbers.h"

// The triples lie close together behind a small index, so that the hot ones stay in the CPU's
// cache.
enum { INDEX_BITS = 17, MAX_PROBES = 32, MAX_TRIPLES = (1 << 15) - 1 };
enum { PART_SIZE = 64 };

struct triple {
    uint64_t from, to, next_from; // The last may be ADDRESS_NONE.
    uint32_t pid;
    uint32_t count, second_half, mispredicts;
};

struct branch_stacks {
    process_table *table;
    uint64_t entries; // Since the last flush, which keeps the triples' counts within 32 bits.
    uint64_t weight;  // Of each of those entries.
    struct mapped_code range; // The last one hit: most addresses are in it again.
    uint32_t range_pid;
    struct mapped_code kernel; // Size 0 while its place is unknown.
    bool saw_kernel;           // In the stack that is being counted.
    size_t triple_count;
    struct count_batch batch;
    uint16_t index[(1 << INDEX_BITS) + MAX_PROBES]; // A triple's number, from 1, or 0.
    uint32_t positions[MAX_TRIPLES + 1];            // In the index, so that a flush costs little.
    struct triple triples[MAX_TRIPLES + 1];
};

branch_stacks *branch_stacks_new(process_table *table) {
    branch_stacks *stacks = g_new0(branch_stacks, 1);
    stacks->table = table;
    return stacks;
}

void branch_stacks_free(branch_stacks *stacks) {
    g_free(stacks);
}

static const struct mapped_code *find_code(branch_stacks *stacks, uint32_t pid, uint64_t address) {
    if (pid != KERNEL_PID)
        return process_table_find_code(stacks->table, pid, address);
    return address - stacks->kernel.start < stacks->kernel.size ? &stacks->kernel : NULL;
}

static inline struct location locate(branch_stacks *stacks, uint32_t pid, uint64_t address) {
    struct mapped_code *range = &stacks->range;
    if (address - range->start >= range->size || pid != stacks->range_pid) {
        const struct mapped_code *found = find_code(stacks, pid, address);
        if (!found)
            return (struct location){NULL, ADDRESS_OUTSIDE};
        *range = *found;
        stacks->range_pid = pid;
    }
    return (struct location){range->binary, address - range->start + range->offset};
}

static void add_row(branch_stacks *stacks, struct recorded_binary *binary, uint64_t source,
                    uint64_t target, uint64_t next_source, const struct triple *counts) {
    uint64_t weight = stacks->weight;
    *count_batch_next(&stacks->batch, &binary->branches) =
        (struct count_row){.key = {source, target, next_source},
                           .value = {saturating_mul(counts->count, weight),
                                     saturating_mul(counts->second_half, weight),
                                     saturating_mul(counts->mispredicts, weight)}};
    table_weight_add(&binary->branch_weight, counts->count, weight);
}

static uint64_t offset_in(const struct recorded_binary *binary, struct location where) {
    return where.binary == binary ? where.offset : ADDRESS_OUTSIDE;
}

static void place(branch_stacks *stacks, const struct triple *triple) {
    struct location source = locate(stacks, triple->pid, triple->from);
    struct location target = locate(stacks, triple->pid, triple->to);
    if (source.binary && source.binary != target.binary)
        add_row(stacks, source.binary, source.offset, ADDRESS_OUTSIDE, ADDRESS_NONE, triple);
    if (!target.binary)
        return;
    uint64_t next = triple->next_from;
    if (next != ADDRESS_NONE)
        next = offset_in(target.binary, locate(stacks, triple->pid, next));
    add_row(stacks, target.binary, offset_in(target.binary, source), target.offset, next, triple);
}

void branch_stacks_flush(branch_stacks *stacks) {
    for (size_t i = 1; i <= stacks->triple_count; i++) {
        place(stacks, &stacks->triples[i]);
        stacks->index[stacks->positions[i]] = 0;
    }
    count_batch_flush(&stacks->batch);
    stacks->triple_count = stacks->entries = 0;
    stacks->range.size = 0;
}

static inline size_t home_of(uint32_t pid, uint64_t from, uint64_t to, uint64_t next_from) {
    uint64_t mixed = from + (to << 11) + (next_from << 22) + ((uint64_t)pid << 33);
    return mixed * UINT64_C(0x9e3779b97f4a7c15) >> (64 - INDEX_BITS);
}

static inline bool is_triple(const struct triple *triple, uint32_t pid, uint64_t from, uint64_t to,
                             uint64_t next_from) {
    return triple->from == from && triple->to == to && triple->next_from == next_from &&
           triple->pid == pid;
}

static __attribute__((noinline)) struct triple *
find_or_add(branch_stacks *stacks, uint32_t pid, uint64_t from, uint64_t to, uint64_t next_from) {
    size_t home = home_of(pid, from, to, next_from), position = home;
    for (; stacks->index[position] && position < home + MAX_PROBES; position++) {
        struct triple *triple = &stacks->triples[stacks->index[position]];
        if (is_triple(triple, pid, from, to, next_from))
            return triple;
    }
    // After too many probes this displaces another triple, which is still counted at the flush.
    size_t number = stacks->index[position] = ++stacks->triple_count;
    stacks->positions[number] = position;
    stacks->triples[number] = (struct triple){from, to, next_from, pid};
    return &stacks->triples[number];
}

// Skylake can repeat the newest entry. So does a loop with one branch, which jumps backwards within
// one binary; writer/repeated_branches.h tells those apart.
bool branch_stacks_start_with_copy(branch_stacks *stacks, uint32_t pid,
                                   const struct sample_event *sample) {
    const struct branch_entry *entries = sample->branches;
    if (sample->mode == RECORDED_LOOKAHEAD || sample->branch_count < 2 ||
        entries[0].from != entries[1].from || entries[0].to != entries[1].to)
        return false;
    return entries[0].to > entries[0].from ||
           locate(stacks, pid, entries[0].from).binary != locate(stacks, pid, entries[0].to).binary;
}

// Returns the number of entries left out.
static size_t count_part(branch_stacks *stacks, uint32_t pid, const struct branch_entry *entries,
                         size_t count, bool is_second_half, uint64_t *newer_from) {
    if (stacks->entries > INT32_MAX || stacks->triple_count + count > MAX_TRIPLES)
        branch_stacks_flush(stacks);
    stacks->entries += count;

    // Guesses come first, in a loop without branches, so that their cache misses overlap.
    struct triple *guesses[PART_SIZE];
    uint64_t next_from = *newer_from;
    for (size_t i = 0; i < count; next_from = entries[i++].from) {
        size_t home = home_of(pid, entries[i].from, entries[i].to, next_from);
        guesses[i] = &stacks->triples[stacks->index[home]];
        __builtin_prefetch(guesses[i]);
    }

    size_t dropped = 0;
    next_from = *newer_from;
    for (size_t i = 0; i < count; i++) {
        uint64_t from = entries[i].from, to = entries[i].to;
        if (G_UNLIKELY(!(from | to) || branch_is_wrong_path(&entries[i]))) {
            if (!(from | to)) // Nothing is known about the code around an empty entry.
                next_from = ADDRESS_NONE;
            dropped++;
            continue;
        }
        if (G_UNLIKELY((from | to) >> 63 && pid != KERNEL_PID)) {
            stacks->saw_kernel = true;
            continue; // The kernel returns to where it was entered, so the neighbours form a range.
        }
        struct triple *triple = guesses[i];
        if (G_UNLIKELY(!is_triple(triple, pid, from, to, next_from)))
            triple = find_or_add(stacks, pid, from, to, next_from);
        triple->count++;
        triple->second_half += is_second_half;
        triple->mispredicts += entries[i].flags & BRANCH_FLAG_MISPREDICTED;
        next_from = from;
    }
    *newer_from = next_from;
    return dropped;
}

// Counts a stack as one process saw it, or as the kernel did. Returns the entries left out.
static size_t count_stack(branch_stacks *stacks, uint32_t pid, const struct sample_event *sample,
                          bool is_second_half) {
    size_t dropped = branch_stacks_start_with_copy(stacks, pid, sample);
    uint64_t newer_from = ADDRESS_NONE;
    for (size_t i = dropped; i < sample->branch_count; i += PART_SIZE)
        dropped +=
            count_part(stacks, pid, sample->branches + i, MIN(sample->branch_count - i, PART_SIZE),
                       is_second_half, &newer_from);
    return dropped;
}

size_t branch_stacks_count(branch_stacks *stacks, uint32_t pid, const struct sample_event *sample,
                           uint64_t weight, bool is_second_half) {
    if (weight != stacks->weight)
        branch_stacks_flush(stacks);
    stacks->weight = weight;
    stacks->saw_kernel = false;
    size_t dropped = count_stack(stacks, pid, sample, is_second_half);
    if (stacks->saw_kernel && stacks->kernel.size)
        count_stack(stacks, KERNEL_PID, sample, is_second_half);
    return sample->mode == RECORDED_LOOKAHEAD ? 0 : dropped; // A gap in a trace is no loss.
}

void branch_stacks_map_kernel(branch_stacks *stacks, const struct mapped_code *range) {
    branch_stacks_flush(stacks);
    stacks->kernel = *range;
}
