#include "writer/repeated_branches.h"

#include "core/recording.h"
#include "symbolizer/instructions.h"

// Whether control can get from `start` to `end` without a taken branch.
static bool runs_straight(const decoder *code, uint64_t start, uint64_t end) {
    struct instruction found;
    for (uint64_t address = start; address != end; address += found.length) {
        if (address > end)
            return false;
        if (!decoder_at(code, address, &found))
            return true; // In doubt, the counts stay.
        if (instruction_is_branch(&found) && found.kind != INSTRUCTION_CONDITIONAL)
            return false;
    }
    return true;
}

// The row of the same branch as the newest entry of a stack. It sorts last among that branch's.
static const struct count_row *newest_entry(const GArray *rows, size_t index) {
    const struct count_row *all = (const void *)rows->data, *row = &all[index];
    while (index + 1 < rows->len && all[index + 1].key[BRANCH_SOURCE] == row->key[BRANCH_SOURCE] &&
           all[index + 1].key[BRANCH_TARGET] == row->key[BRANCH_TARGET])
        index++;
    return all[index].key[BRANCH_NEXT_SOURCE] == ADDRESS_NONE ? &all[index] : NULL;
}

// A stack holds one copy at most. Other repeats are real, in stacks that were filtered by kind.
static void subtract_copies(struct count_row *repeats, const struct count_row *newest) {
    for (size_t word = 0; word < COUNT_VALUE_WORDS; word++)
        repeats->value[word] -= MIN(repeats->value[word], newest->value[word]);
    for (size_t word = 1; word < COUNT_VALUE_WORDS; word++)
        repeats->value[word] = MIN(repeats->value[word], repeats->value[BRANCH_COUNT]);
}

void repeated_branches_drop(GArray *rows, const elf_file *binary) {
    g_autoptr(decoder) code = NULL;
    g_autoptr(fdotap_error) unknown_machine = decoder_open(binary, &code);
    if (unknown_machine)
        return;
    struct count_row *all = (void *)rows->data;
    size_t kept = 0;
    for (size_t i = 0; i < rows->len; i++) {
        uint64_t source = all[i].key[BRANCH_SOURCE], target = all[i].key[BRANCH_TARGET];
        if (source < ADDRESS_OUTSIDE && target < source &&
            all[i].key[BRANCH_NEXT_SOURCE] == source) {
            const struct count_row *newest = newest_entry(rows, i);
            if (newest && !runs_straight(code, target, source))
                subtract_copies(&all[i], newest);
        }
        if (all[i].value[BRANCH_COUNT])
            all[kept++] = all[i];
    }
    g_array_set_size(rows, kept);
}
