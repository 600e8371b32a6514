#include "collector/branch_stacks.h"

enum { BATCH_ROWS = 64 };

struct walk {
    processes *table;
    uint32_t pid;
    struct mapped_code range; // The last one hit: most addresses are in it again.
    struct recorded_binary *batch_binary;
    size_t batch_size;
    struct count_row batch[BATCH_ROWS];
};

static inline struct location locate(struct walk *walk, uint64_t address) {
    if (G_UNLIKELY(address - walk->range.start >= walk->range.size)) {
        const struct mapped_code *range = processes_find_code(walk->table, walk->pid, address);
        if (!range)
            return (struct location){NULL, ADDRESS_OUTSIDE};
        walk->range = *range;
    }
    return (struct location){walk->range.binary, address - walk->range.start + walk->range.offset};
}

static void flush(struct walk *walk) {
    if (walk->batch_size)
        count_table_add(&walk->batch_binary->branches, walk->batch, walk->batch_size);
    walk->batch_size = 0;
}

static inline struct count_row *next_row(struct walk *walk, struct recorded_binary *binary) {
    if (binary != walk->batch_binary || walk->batch_size == BATCH_ROWS) {
        flush(walk);
        walk->batch_binary = binary;
    }
    return &walk->batch[walk->batch_size++];
}

static inline uint64_t offset_in(const struct recorded_binary *binary, struct location place) {
    return place.binary == binary ? place.offset : ADDRESS_OUTSIDE;
}

static inline bool is_wrong_path(const struct branch_entry *entry) {
    return (entry->flags >> 24 & 3) == 1; // AMD's speculation field.
}

// Skylake can repeat the newest entry. So does a loop with one branch, but that jumps backwards.
static bool starts_with_skylake_copy(const struct sample_event *sample) {
    const struct branch_entry *entries = sample->branches;
    return sample->branch_count >= 2 && entries[0].from == entries[1].from &&
           entries[0].to == entries[1].to && entries[0].to > entries[0].from;
}

size_t branch_stack_count(processes *table, uint32_t pid, const struct sample_event *sample,
                          bool is_second_half) {
    struct walk walk; // The batch needs no clearing.
    walk.table = table;
    walk.pid = pid;
    walk.range = (struct mapped_code){0};
    walk.batch_binary = NULL;
    walk.batch_size = 0;
    size_t dropped = starts_with_skylake_copy(sample);
    struct location newer = {0};
    bool has_newer = false;
    for (size_t i = dropped; i < sample->branch_count; i++) {
        const struct branch_entry *entry = &sample->branches[i];
        uint64_t either = entry->from | entry->to;
        if (G_UNLIKELY(!either || is_wrong_path(entry))) {
            has_newer &= either != 0; // Nothing is known about the code around an empty entry.
            dropped++;
            continue;
        }
        if (G_UNLIKELY(either >> 63))
            continue; // The kernel returns to where it was entered, so the neighbours form a range.
        struct location source = locate(&walk, entry->from), target = locate(&walk, entry->to);
        uint64_t mispredicts = entry->flags & BRANCH_FLAG_MISPREDICTED;
        if (target.binary)
            *next_row(&walk, target.binary) =
                (struct count_row){{offset_in(target.binary, source), target.offset,
                                    has_newer ? offset_in(target.binary, newer) : ADDRESS_NONE},
                                   {1, is_second_half, mispredicts}};
        if (source.binary && source.binary != target.binary)
            *next_row(&walk, source.binary) = (struct count_row){
                {source.offset, ADDRESS_OUTSIDE, ADDRESS_NONE}, {1, is_second_half, mispredicts}};
        newer = source;
        has_newer = true;
    }
    flush(&walk);
    return dropped;
}
