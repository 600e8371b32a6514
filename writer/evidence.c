#include "writer/evidence.h"

#include "core/numbers.h"

#include <math.h>

// Branches and samples both have these two values.
enum { COUNT, SECOND_HALF };

enum { LEAST_SAMPLES = 100, TRACES_FOR_FAIR = 10, TRACES_FOR_GOOD = 50 };

// Sorted rows, one for each pair of source and target, whatever source came next.
static GArray *edges_of(const struct count_table *branches) {
    struct count_table edges = {0};
    struct count_batch batch = {0};
    for (size_t i = 0; i < branches->capacity; i++) {
        struct count_row row = branches->slots[i];
        row.key[BRANCH_NEXT_SOURCE] = ADDRESS_NONE;
        if (row.value[COUNT] && row.key[BRANCH_SOURCE] < ADDRESS_OUTSIDE)
            *count_batch_next(&batch, &edges) = row;
    }
    count_batch_flush(&batch);
    GArray *rows = count_table_sorted(&edges);
    count_table_deinit(&edges);
    return rows;
}

static double overlap_of_halves(const GArray *counts) {
    const struct count_row *rows = (const void *)counts->data;
    double first = 0, second = 0, overlap = 0;
    for (size_t i = 0; i < counts->len; i++) {
        first += (double)(rows[i].value[COUNT] - rows[i].value[SECOND_HALF]);
        second += (double)rows[i].value[SECOND_HALF];
    }
    for (size_t i = 0; i < counts->len && first > 0 && second > 0; i++) {
        uint64_t half = rows[i].value[SECOND_HALF];
        overlap += fmin((double)(rows[i].value[COUNT] - half) / first, (double)half / second);
    }
    return fmin(overlap, 1);
}

// Kish's effective sample size.
static double effective_samples(const struct recorded_binary *binary) {
    double cycles = (double)binary->sample_weight.cycles;
    if (!binary->sample_squares)
        return (double)binary->samples;
    return fmin(round(cycles * cycles / (double)binary->sample_squares), (double)binary->samples);
}

double evidence_share_of_counts(const struct recorded_binary *binary) {
    return binary->samples ? effective_samples(binary) / (double)binary->samples : 1;
}

static enum evidence_level level_of(const struct evidence *found) {
    if (found->overlap < EVIDENCE_FAIR_OVERLAP || found->samples < found->samples_for_fair)
        return EVIDENCE_THIN;
    if (found->overlap < EVIDENCE_GOOD_OVERLAP || found->samples < found->samples_for_good ||
        found->lost > EVIDENCE_HARMFUL_LOSS || !found->has_branches || found->is_mixed)
        return EVIDENCE_FAIR;
    return EVIDENCE_GOOD;
}

struct evidence evidence_of(const fdotap_recording *recording,
                            const struct recorded_binary *binary) {
    uint64_t lost = recording_counter(recording, COUNTER_LOST);
    uint64_t all = saturating_add(fdotap_recording_samples(recording), lost);
    struct evidence found = {.lost = all ? (double)lost / (double)all : 0, .share_of_counts = 1};
    // A look-ahead trace has thousands of branches, where a hardware sample has a few dozen.
    bool has_traces = recording->modes == RECORDED_LOOKAHEAD;
    found.samples_for_fair = has_traces ? TRACES_FOR_FAIR : LEAST_SAMPLES;
    found.samples_for_good = has_traces ? TRACES_FOR_GOOD : LEAST_SAMPLES;
    if (!binary)
        return found;
    found.samples = effective_samples(binary);
    found.share_of_counts = evidence_share_of_counts(binary);
    if (!binary->branches.size && !binary->ips.size)
        return found;
    found.has_branches = binary->branches.size;
    found.is_mixed = found.has_branches && binary->timer_samples;
    g_autoptr(GArray) counts =
        found.has_branches ? edges_of(&binary->branches) : count_table_sorted(&binary->ips);
    found.overlap = overlap_of_halves(counts);
    found.level = level_of(&found);
    return found;
}

const char *evidence_level_name(enum evidence_level level) {
    static const char *const names[] = {"empty", "thin", "fair", "good"};
    return names[level];
}
