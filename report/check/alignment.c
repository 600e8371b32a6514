#include "report/check/alignment.h"

#include "core/numbers.h"
#include "core/sorted.h"

#include <stdlib.h>

// What speaks for and against a shift. Optimization removes a line here and there, so a line
// without code counts only where the lines after it fit a shift too.
enum {
    SCORE_HAS_CODE = 4,
    SCORE_NO_CODE = -8,
    SCORE_SAME_BLOCKS = 4,
    SCORE_NO_BLOCKS = -3,
    SCORE_SAME_CALLEE = 16,
    SCORE_NO_CALLEE = -3,
    SCORE_CHANGE_OF_SHIFT = -10,
    // Two edits rarely cancel. Merged copies of a macro look like that, and are common.
    SCORE_END_OF_SHIFT = -70,
};

// Larger shifts are not looked for. Their lines match nothing, which also counts as moved.
enum { MAX_SHIFT = 64 };
// The states: one for each shift, and one for lines that match nothing.
enum { UNSHIFTED = MAX_SHIFT, UNMATCHED = 2 * MAX_SHIFT + 1, STATES };

static int compare_lines(const void *left, const void *right) {
    const struct source_line *a = left, *b = right;
    return COMPARE(a->offset, b->offset);
}

void lines_normalize(line_array *lines) {
    g_array_sort(&lines->raw, compare_lines);
    guint kept = 0;
    for (guint i = 0; i < lines->count; i++) {
        struct source_line line = lines->items[i];
        if (kept && lines->items[kept - 1].offset == line.offset) {
            lines->items[kept - 1].blocks |= line.blocks;
            lines->items[kept - 1].callees |= line.callees;
        } else {
            lines->items[kept++] = line;
        }
    }
    g_array_set_size(&lines->raw, kept);
}

const struct source_line *lines_find(const line_array *lines, int64_t offset) {
    return offset < 0 ? NULL : FIND_SORTED(lines->items, lines->count, .offset, (uint32_t)offset);
}

static int score(const struct source_line *old, const struct source_line *new) {
    if (!new)
        return SCORE_NO_CODE;
    int sum = SCORE_HAS_CODE;
    if (old->blocks)
        sum += old->blocks == new->blocks ? SCORE_SAME_BLOCKS : new->blocks ? 0 : SCORE_NO_BLOCKS;
    if (old->callees)
        sum += (old->callees & new->callees) == old->callees ? SCORE_SAME_CALLEE : SCORE_NO_CALLEE;
    return sum;
}

// Of equal ones, the unshifted.
static int best_state(const int *totals) {
    int best = UNSHIFTED;
    for (int state = 0; state < STATES; state++)
        if (totals[state] > totals[best])
            best = state;
    return best;
}

// Viterbi's algorithm.
void lines_align(line_array *profile, const line_array *build) {
    g_autofree uint8_t (*previous)[STATES] = g_malloc_n(profile->count, sizeof *previous);
    int totals[STATES];
    for (int state = 0; state < STATES; state++)
        totals[state] = state == UNSHIFTED ? 0 : SCORE_CHANGE_OF_SHIFT;
    for (size_t i = 0; i < profile->count; i++) {
        const struct source_line *line = &profile->items[i];
        int best = best_state(totals);
        int best_total = totals[best];
        for (int state = 0; state < STATES; state++) {
            int after_change =
                best_total + (state == UNSHIFTED ? SCORE_END_OF_SHIFT : SCORE_CHANGE_OF_SHIFT);
            previous[i][state] = after_change > totals[state] ? best : state;
            totals[state] = MAX(totals[state], after_change);
            if (state != UNMATCHED)
                totals[state] +=
                    score(line, lines_find(build, (int64_t)line->offset + state - UNSHIFTED));
        }
    }
    int state = best_state(totals);
    for (size_t i = profile->count; i-- > 0;) {
        profile->items[i].has_moved = state != UNSHIFTED;
        state = previous[i][state];
    }
}
